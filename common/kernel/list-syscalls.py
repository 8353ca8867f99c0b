"""Prints a C header that lists the system calls in the compiler's UAPI headers.

Usage: list-syscalls.py CPU_FAMILY COMPILER...
"""

import re
import subprocess
import sys

NOT_CALLS = {"syscalls", "arch_specific_syscall"}
NATIVE = "#include <asm/unistd.h>\n"
X32 = "#define __X32_SYSCALL_BIT 0x40000000\n#include <asm/unistd_x32.h>\n"
I386 = "#include <asm/unistd_32.h>\n"


def preprocess(compiler: tuple[str, ...], option: str, source: str) -> str:
    return subprocess.run([*compiler, "-E", option, "-x", "c", "-"], input=source,
                          stdout=subprocess.PIPE, text=True, check=True).stdout


def print_list(macro: str, compiler: tuple[str, ...], headers: list[str]) -> None:
    """The headers define the same macros, so each is expanded by itself."""
    print(f"#define {macro} \\")
    for header in headers:
        macros = preprocess(compiler, "-dM", header)
        names = set(re.findall(r"^#define __NR_([a-z_][a-z0-9_]*) ", macros, re.MULTILINE))
        rows = "".join(f'{{ __NR_{name}, "{name}" }},\n' for name in sorted(names - NOT_CALLS))
        for row in re.findall(r"^\{ .*", preprocess(compiler, "-P", header + rows), re.MULTILINE):
            print(f"\t{row} \\")
    print()


def main(family: str, *compiler: str) -> None:
    print("#pragma once")
    print(f'#define SYSCALL_CPU_FAMILY "{family}"')
    print_list("SYSCALL_LIST_NATIVE", compiler, [NATIVE, X32] if family == "x86_64" else [NATIVE])
    print_list("SYSCALL_LIST_COMPAT", compiler, [I386] if family == "x86_64" else [])


if __name__ == "__main__":
    main(*sys.argv[1:])
