"""Which chunks share a write."""

import asyncio

import pytest

from tflogs.errors import BadInputError
from tflogs.load.intake import Receipt
from tflogs.server import grouping
from tflogs.server.grouping import GroupWriter
from tflogs.wire.protocol import DIGEST_NUMBER, Chunk, Header, pack, unpack

AN_HOUR = 3600


def body(source, number=1, text=b"line\n", **header):
    return pack(Chunk(Header(f"{source:016x}", number, "job.log", 0, [0], **header), text))


class Writes(list):
    """Notes the size of each group. A chunk's receipt tells its text's length, and one without text is refused."""

    def __call__(self, bodies, _memory_lock):
        self.append(len(bodies))
        return [Receipt(len(text)) if (text := unpack(one).log) else BadInputError("empty") for one in bodies]


def run(scenario, accept_all):
    """Runs a scenario just after a write, on a writer whose next regular one is an hour away."""

    async def main():
        writer = GroupWriter(accept_all, AN_HOUR)
        await writer.accept(body(0, number=0, labels={"runner": "first"}), "first connection")
        return await asyncio.wait_for(scenario(writer), 30)

    return asyncio.run(main())


@pytest.mark.parametrize("urgent", [{"number": 0}, {"number": DIGEST_NUMBER}, {"last": True}])
def test_small_chunks_wait_and_are_answered_together_when_a_log_starts_or_ends(urgent):
    async def scenario(writer):
        waiting = asyncio.gather(
            *(writer.accept(body(size + 1, text=b"x" * size), size) for size in range(20)), return_exceptions=True
        )
        await asyncio.sleep(0.05)
        assert writes == [1]
        await writer.accept(body(99, **urgent), 99)
        return await waiting

    refusal, *receipts = run(scenario, writes := Writes())
    assert (writes, str(refusal), receipts) == ([1, 21], "empty", [Receipt(size) for size in range(1, 20)])


@pytest.mark.parametrize(("source", "connection"), [(0, "through a proxy"), (1, "first connection")])
def test_a_sender_with_a_backlog_does_not_wait(monkeypatch, source, connection):
    monkeypatch.setattr(grouping, "_BACKLOG_SECONDS", AN_HOUR)
    assert run(lambda writer: writer.accept(body(source, labels={"runner": "first"}), connection), Writes())


def test_a_large_chunk_is_written_at_once_and_alone():
    async def scenario(writer):
        small = asyncio.ensure_future(writer.accept(body(1), 1))
        await writer.accept(body(2, text=b"\n" * (1 << 20)), 2)
        return small.done()

    assert (run(scenario, writes := Writes()), writes) == (False, [1, 1])


def test_a_failed_write_acknowledges_none_of_its_chunks_and_the_next_one_is_tried():
    def accept_all(bodies, _memory_lock):
        if len(bodies) > 1:
            raise OSError("no store")
        return [Receipt(0)]

    async def scenario(writer):
        both = (writer.accept(body(source, last=True), source) for source in (1, 2))
        failures = await asyncio.gather(*both, return_exceptions=True)
        return [*map(str, failures), await writer.accept(body(3, last=True), 3)]

    assert run(scenario, accept_all) == ["no store", "no store", Receipt(0)]
