"""Names for the kinds of numpy arrays that the parser passes around."""

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Indices = NDArray[np.int32]
Flags = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
# Each word holds eight bytes of text. It is little-endian, so the first byte of the text is its lowest.
Words = NDArray[np.uint64]
WORD = np.dtype("<u8")

# Stands for null in `Ints`.
NONE = np.iinfo(np.int64).min
