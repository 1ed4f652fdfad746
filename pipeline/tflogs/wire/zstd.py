"""The standard library's zstd module, which came with Python 3.14, and the options with which tflogs compresses."""

import sys

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["FAST_AND_CHECKED", "zstd"]

# Without a checksum, most flipped bits would give other text and no error.
FAST_AND_CHECKED: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: 1,
}
