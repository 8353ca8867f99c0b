"""Where the sources, the build and the optional reference data are."""

import os
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TRACEDD_BUILD") or SOURCE / "build").resolve()
SHARED = Path(os.environ.get("TRACEDD_SHARED") or SOURCE.parent / "shared")
TRACEDD = BUILD / "tracedd"
TRACECTL = BUILD / "tracectl"
