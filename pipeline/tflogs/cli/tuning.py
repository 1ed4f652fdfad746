"""Sets a process up to stream logs."""

import atexit
import ctypes
import gc
import os
import platform
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MXFAST = -1, -3, 1
# Small free pieces in the fast bins would keep the large ones around them from merging.
_REUSED_BYTES = {_M_TRIM_THRESHOLD: 128 << 20, _M_MMAP_THRESHOLD: 32 << 20, _M_MXFAST: 0}


def reuse_freed_memory() -> None:
    """Keeps each chunk's buffers for the next chunk. Else they go back to the kernel, which clears them again."""
    if platform.libc_ver()[0] == "glibc":
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        for parameter, size in _REUSED_BYTES.items():
            ctypes.CDLL(None).mallopt(parameter, size)


def tune_for_streaming() -> None:
    """Tunes the garbage collector and the allocator, and loads Arrow without pandas. Only the first call counts."""
    if "pyarrow" in sys.modules:
        return
    gc.set_threshold(100_000)  # more than the imports make; records are many, and form no cycles
    atexit.register(gc.freeze)  # else Python searches all that was imported for cycles as it ends
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads spin at the start, and are never used
    reuse_freed_memory()
    import pyarrow as pa

    # Arrow imports pandas for its first array, which takes 0.3 s and 40 MB. If that fails, it waits until it is needed.
    sys.meta_path.insert(0, finder := _WithoutPandas())
    pa.array([0]).to_numpy()
    sys.meta_path.remove(finder)


class _WithoutPandas:
    """An import hook that makes pandas look absent."""

    def find_spec(self, name: str, _path: object, _target: object = None, /) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)
