"""A chunk's form, and its limits."""

import msgspec
import pytest

from tflogs.errors import BadInputError
from tflogs.wire.protocol import MAX_LABEL_CHARACTERS, MAX_LABELS, Chunk, Header, TooLargeError, pack, unpack
from tflogs.wire.zstd import zstd


def header(path="job.log", **fields):
    return Header("ab" * 8, 0, path, 9, [1], **fields)


def test_a_chunk_comes_back_as_it_was_packed():
    chunk = Chunk(header(labels={"team": "é"}, kept=[], log_bytes=2, stderr_bytes=3), b"a\n", b"bc\n", b"d")
    assert unpack(pack(chunk)) == chunk


def test_a_long_label_and_a_long_path_are_cut():
    found = unpack(pack(Chunk(header("p" * 9000, labels={"changed": "x" * 9000, "team": "a"}), b"a\n")))
    assert found.header.labels == {"changed": "x" * MAX_LABEL_CHARACTERS, "team": "a"}
    assert (found.header.path, found.log) == ("p" * MAX_LABEL_CHARACTERS, b"a\n")


def test_many_long_labels_fit_the_header_that_any_server_takes():
    labels = {"repository": "acme/a"} | {f"label{number}": "\x01" * 5000 for number in range(150)}
    body = pack(Chunk(header(labels=labels)))
    found = unpack(body).header.labels
    assert (found["repository"], len(found)) == ("acme/a", MAX_LABELS)
    assert zstd.decompress(body).index(b"\n") < 256 << 10


def test_labels_that_a_sender_did_not_cut_cost_no_log():
    line = msgspec.json.encode(header(labels={"changed": "x" * 300_000}, log_bytes=2))
    assert unpack(zstd.compress(line + b"\na\n")).log == b"a\n"


@pytest.mark.parametrize("body", [b"", b"text", zstd.compress(b"{}\n"), pack(Chunk(header(), b"a\n" * 99))[:-3]])
def test_what_is_no_chunk_is_refused(body):
    with pytest.raises(BadInputError, match="not a chunk"):
        unpack(body)


def test_a_header_over_its_limit_is_refused_with_that_cause():
    with pytest.raises(TooLargeError, match="header is limited"):
        unpack(zstd.compress(b'{"path":"%b"}\n' % (b"a" * (2 << 20))))
