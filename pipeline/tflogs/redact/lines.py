"""Turns bytes, cut anywhere, into whole UTF-8 lines of bounded length."""

import webencodings

# Real lines reach 1.2 MB.
MAX_LINE_BYTES = 4 << 20
TRUNCATED = b" [TRUNCATED]"
# Decoding at most triples a piece, so only a line that spans pieces can pass the limit.
_PIECE_BYTES = MAX_LINE_BYTES // 4


class LineAssembler:
    """Decodes the bytes of one log, and holds back its unfinished last line."""

    def __init__(self) -> None:
        self._decoder = webencodings.IncrementalDecoder("utf-8", errors="replace")
        self._partial = bytearray()
        self._has_begun = False

    def feed(self, data: bytes) -> bytes:
        """Return the lines that `data` completes."""
        pieces = (data[start : start + _PIECE_BYTES] for start in range(0, len(data), _PIECE_BYTES))
        return b"".join([part for piece in pieces for part in self._complete(self._decoder.decode(piece).encode())])

    def finish(self) -> bytes:
        """Return what is left, which lacks a line break if the input did."""
        return b"".join([*self._complete(self._decoder.decode(b"", final=True).encode()), self._take_partial()])

    def _complete(self, text: bytes) -> list[bytes | memoryview]:
        if not self._has_begun:  # a file that was truncated under its writer begins with as many zeros as it had bytes
            text = text.lstrip(b"\0")
            self._has_begun = bool(text)
        first, last = text.find(b"\n"), text.rfind(b"\n")
        if first < 0:
            self._extend(text)
            return []
        self._extend(text[:first])
        line = self._take_partial()
        self._extend(text[last + 1 :])
        return [line, memoryview(text)[first : last + 1]]

    def _extend(self, text: bytes) -> None:
        self._partial += text[: MAX_LINE_BYTES + 1 - len(self._partial)]

    def _take_partial(self) -> bytes:
        line = bytes(self._partial)
        self._partial.clear()
        return truncated(line)


def truncated(line: bytes) -> bytes:
    """Returns the line, cut and marked if it is over the limit."""
    if len(line) > MAX_LINE_BYTES:
        return line[:MAX_LINE_BYTES].decode(errors="ignore").encode() + TRUNCATED
    return line
