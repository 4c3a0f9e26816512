"""Keeping the steps of a preparation from adding up in memory."""

import ctypes
import gc


def release_memory() -> None:
    """Hand back what a dropped graph or session held. A graph is full of cycles, and glibc keeps freed weights."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
