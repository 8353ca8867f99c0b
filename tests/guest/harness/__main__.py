"""Builds the image and boots each kernel once, so that the first test need not."""

from .image import KERNELS
from .machine import Hardware, saved_state

for kernel in KERNELS:
    print(f"Linux {kernel}: {saved_state(Hardware(kernel))}")
