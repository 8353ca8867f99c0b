"""Builds what the named kernels need and boots each once, so that the first test need not.

With no name, it lists the kernels, the main one first.
"""

import sys

from .machine import Hardware, saved_state
from .matrix import KERNELS, MAIN_KERNEL

for kernel in sys.argv[1:]:
    print(f"Linux {kernel}: {saved_state(Hardware(kernel))}")
if not sys.argv[1:]:
    print(*dict.fromkeys([MAIN_KERNEL, *KERNELS]), sep="\n")
