"""The guests that tracedd is tested on. A row of KERNELS is a value of pytest's --kernel."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class System:
    """A Debian release for one architecture: everything in a guest but its kernel."""

    suite: str
    architecture: str


@dataclasses.dataclass(frozen=True)
class Kernel:
    system: System
    suite: str  # where Debian keeps it
    series: str  # the newest release of the series is taken
    flavour: str

    @property
    def version(self):
        """As (6, 12)."""
        return tuple(map(int, self.series.split(".")))


BOOKWORM = System("bookworm", "amd64")  # The host is one too, so its builds run there.
TRIXIE = System("trixie", "amd64")
BOOKWORM_ARM64 = System("bookworm", "arm64")

KERNELS = {
    "5.10": Kernel(BOOKWORM, "bullseye-security", "5.10", "cloud"),
    "6.1": Kernel(BOOKWORM, "bookworm-security", "6.1", "cloud"),
    "6.1-rt": Kernel(BOOKWORM, "bookworm-security", "6.1", "rt"),
    "6.12": Kernel(BOOKWORM, "bookworm-security", "6.12", "cloud"),
    "6.12-arm64": Kernel(BOOKWORM_ARM64, "bookworm-security", "6.12", "cloud"),
    "6.17": Kernel(BOOKWORM, "trixie-backports", "6.17", "cloud"),
    "7.3": Kernel(TRIXIE, "trixie-backports", "7.3", "cloud"),
}
MAIN_KERNEL = "6.12"  # Even a brief run gives this one every test.
