"""Boots Debian's kernels under QEMU and runs commands in them. docs/testing.md is the manual."""
