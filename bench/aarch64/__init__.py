"""Runs the AArch64 build under qemu, for `check_aarch64.py`."""
