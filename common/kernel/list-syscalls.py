"""Prints a C header that lists the system calls in the compiler's UAPI headers.

Usage: list-syscalls.py CPU_FAMILY COMPILER...
"""

import re
import subprocess
import sys

NOT_CALLS = {"syscalls", "arch_specific_syscall"}


def main(family: str, *compiler: str) -> None:
    macros = subprocess.run(
        [*compiler, "-E", "-dM", "-x", "c", "-"],
        input="#include <asm/unistd.h>\n",
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout
    names = set(re.findall(r"^#define __NR_([a-z_][a-z0-9_]*) ", macros, re.MULTILINE))

    print("#pragma once")
    print("#include <asm/unistd.h>")
    print(f'#define SYSCALL_CPU_FAMILY "{family}"')
    print("#define SYSCALL_LIST \\")
    for name in sorted(names - NOT_CALLS):
        print(f'\t{{ __NR_{name}, "{name}" }}, \\')
    print()


if __name__ == "__main__":
    main(*sys.argv[1:])
