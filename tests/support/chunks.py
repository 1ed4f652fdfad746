"""Cuts a log into chunks, as collectors do."""

from tflogs.load.intake import Intake
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import Redactor
from tflogs.wire.prefix_hashes import PrefixHasher
from tflogs.wire.protocol import Chunk, Header


def chunks_of(log, source_id="a" * 16, lines=40, *, redacted=True, **header):
    """Returns chunks of so many lines. Unless `redacted`, they are those of a sender that leaves all to the server."""
    parts, hasher, redactor, chunks = log.splitlines(keepends=True), PrefixHasher(), Redactor(Policy()), []
    for number, start in enumerate(range(0, len(parts), lines)):
        hasher.update(text := b"".join(parts[start : start + lines]))
        last = start + lines >= len(parts)
        if redacted:
            text = redactor.feed(text) + (redactor.finish() if last else b"")
        fields = {"last": last, "kept": [] if redacted else None} | header
        chunks.append(Chunk(Header(source_id, number, "job.log", hasher.size, hasher.marks, **fields), text))
    return chunks


def deliver(store, *chunks):
    """Puts chunks into the inbox, each as a server would that has just started."""
    return [Intake(store, Policy()).accept(chunk) for chunk in chunks]


class TailedFile:
    """A file that a collector follows."""

    def __init__(self, letter="a"):
        self.source_id, self.text, self._number, self._hasher = letter * 16, b"", 0, PrefixHasher()

    def append(self, text, *, last=False, **header):
        text = text.encode() if isinstance(text, str) else text
        self._hasher.update(text)
        self.text, self._number = self.text + text, self._number + 1
        size, marks = self._hasher.size, self._hasher.marks
        return Chunk(
            Header(self.source_id, self._number - 1, "job.log", size, marks, last=last, kept=[], **header), text
        )
