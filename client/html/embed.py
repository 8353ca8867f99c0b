"""embed.py OUTPUT FILE...: writes C that defines each file as a string, page.js as page_js."""

import sys
from pathlib import Path


def define(path: Path) -> str:
    numbers = ",".join(str(byte) for byte in path.read_text(encoding="ascii").encode() + b"\0")
    return f"const char {path.name.replace('.', '_')}[] = {{ {numbers} }};\n"


if __name__ == "__main__":
    Path(sys.argv[1]).write_text("".join(define(Path(name)) for name in sys.argv[2:]))
