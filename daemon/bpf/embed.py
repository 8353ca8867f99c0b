"""Compiles NAME.bpf.c and writes a C file that holds the object as NAME_bpf.

Usage: embed.py SOURCE OUTPUT DEPFILE COMPILER [FLAG...]
"""

import subprocess
import sys
from pathlib import Path

BYTES_PER_LINE = 32


def as_c(name: str, image: bytes) -> str:
    lines = (",".join(map(str, image[at:at + BYTES_PER_LINE]))
             for at in range(0, len(image), BYTES_PER_LINE))
    body = ",\n".join(lines)
    return ('#include "daemon/bpf/module.h"\n'
            f"static _Alignas(8) const unsigned char bytes[] = {{\n{body}\n}};\n"
            f'const struct bpf_image {name}_bpf = {{ "{name}", bytes, sizeof(bytes) }};\n')


def main() -> int:
    source, output, depfile, *compiler = sys.argv[1:]
    target = Path(output).with_suffix(".bpf.o")
    command = [*compiler, "-MD", "-MF", depfile, "-MT", output, "-c", source, "-o", str(target)]
    status = subprocess.call(command)
    if status == 0:
        name = Path(source).name.removesuffix(".bpf.c")
        Path(output).write_text(as_c(name, target.read_bytes()))
    return status


if __name__ == "__main__":
    sys.exit(main())
