"""Builds what the named kernels need and boots each once, so that the first test need not.

With no name, it lists the kernels: the main one, and then those that take longest.
"""

import sys

from .machine import Hardware, saved_state
from .matrix import BOOKWORM, KERNELS, MAIN_KERNEL

for kernel in sys.argv[1:]:
    print(f"Linux {kernel}: {saved_state(Hardware(kernel))}")
if not sys.argv[1:]:
    print(MAIN_KERNEL)
    others = [name for name in KERNELS if name != MAIN_KERNEL]
    print(*sorted(others, key=lambda name: KERNELS[name].system == BOOKWORM), sep="\n")
