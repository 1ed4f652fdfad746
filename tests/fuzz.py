"""Feeds the parsers mutations of the project's own fixtures: python -m tests.fuzz [--seed N] [--cases N]

A finding is an exception other than a refusal, rows that depend on where the input was cut, or a case that is slow.
"""

import argparse
import random
import re
import signal
import tempfile
import traceback
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from tests.enrich.test_chunking import PIECES
from tests.redact.test_rules import ONE_LINE, unmarked
from tests.support import EXAMPLE_NAMES, enrich, example
from tflogs.analysis.check import pins
from tflogs.analysis.explain.excerpt import explain_excerpt
from tflogs.errors import BadInputError
from tflogs.wire import protocol
from tflogs.wire.zstd import zstd

# Text of this size takes some 20 ms, and many seconds if a pattern is quadratic.
REPEATED_BYTES, MAX_SECONDS = 200_000, 2
TOKENS = [
    *b'" \\ \\" { } [ ] ( ) : = , . - / % | \t \r \x00 \x1b \x1f \xff \xe2\x94\x82 \xc3 \\u0000 \\ud800 null'.split(
        b" "
    ),
    *(b" ", b"\n", b"\n\n", b"0", b"-1", b"9" * 30, b"0000", b"9999", b"1e999", "²٣".encode()),
]
LOCK_FILE = b"""# A comment
provider "registry.terraform.io/hashicorp/random" {
  version     = "3.7.2" /* another */
  constraints = "~> 3.7"
  hashes = [
    "h1:abc=",
  ]
}
"""
HEADER = protocol.Header("ab" * 8, 0, "job.log", 9, [1], {"a": "b"}, process=protocol.Process("terraform", "plan", 1))


class TooSlowError(BaseException):
    """No `Exception`, which the enricher would catch."""


def mutated(data, rng):
    for _change in range(rng.choice((1, 1, 3, 10))):
        words = list(re.finditer(rb"\w+|\W", data[(at := rng.randrange(len(data) + 1)) : at + 400]))
        start, end = (at + place for place in words[len(words) > 1].span()) if words else (at, at)
        far = min(start + rng.randrange(2000), len(data))
        data = rng.choice(
            [
                data[:start] + rng.choice(TOKENS) + data[end:],
                data[:start] + rng.choice(TOKENS) + data[start:],
                data[:start] + data[far:],
                data[:far] + data[start:],
                data[:start] + rng.choice(PIECES).encode() + data[start:],
            ]
        )
    return data


def stretched(data, rng):
    """With one small part of it repeated, and perhaps without what would have let a pattern match."""
    start = rng.randrange(len(data))
    part = data[start : start + rng.choice((1, 1, 2, 5, 12, 30, 80))]
    return data[:start] + part * (REPEATED_BYTES // len(part)) + rng.choice([data[start:], b"\n", b"!\n"])


def log_case(rng):
    if rng.random() < 0.5:
        return mutated("".join(rng.choices(PIECES, k=rng.randrange(1, 20))).encode(), rng)
    return mutated(example(rng.choice(EXAMPLE_NAMES))[-rng.choice((3000, 30_000)) :], rng)


def slow_case(rng):
    piece = rng.choice(PIECES if rng.random() < 0.7 else [unmarked(text) for text, _mask in ONE_LINE])
    above = "".join(rng.choices(PIECES, k=rng.randrange(3)))
    return above.encode() + stretched(piece.encode(), rng)


def read_log(data):
    whole = enrich(data)
    assert enrich(data[: len(data) // 2], data[len(data) // 2 :]) == whole, "the rows depend on the cut"


def read_lock_file(data):
    with tempfile.NamedTemporaryFile() as file, suppress(BadInputError):
        Path(file.name).write_bytes(data)
        pins.read_lock_file(Path(file.name))


def chunk_case(rng):
    log = log_case(rng)
    header = msgspec.json.encode(msgspec.structs.replace(HEADER, log_bytes=rng.choice((0, len(log)))))
    body = zstd.compress((mutated(header, rng) if rng.random() < 0.5 else header) + b"\n" + log)
    return mutated(body, rng) if rng.random() < 0.2 else body


def read_chunk(body):
    """What the server's routes do with a body."""
    with suppress(BadInputError):
        explain_excerpt(protocol.unpack(body))


TARGETS = {
    "log": (log_case, read_log),
    "slow log": (slow_case, enrich),
    "lock file": (lambda rng: rng.choice((mutated, stretched))(LOCK_FILE, rng), read_lock_file),
    "chunk": (chunk_case, read_chunk),
}


@contextmanager
def cpu_limit(seconds):
    def stop(_signal, _frame):
        raise TooSlowError

    signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def case(target, seed):
    return TARGETS[target][0](random.Random(f"{target} {seed}"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first; each case has the next")
    parser.add_argument("--cases", type=int, default=1000, help="for each target")
    parser.add_argument("--only", choices=TARGETS, action="append")
    arguments, places = parser.parse_args(), set()
    for seed in range(arguments.seed, arguments.seed + arguments.cases):
        for target in arguments.only or TARGETS:
            data = case(target, seed)
            try:
                with cpu_limit(MAX_SECONDS):
                    TARGETS[target][1](data)
            except (Exception, TooSlowError) as error:
                frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "/tflogs/" in frame.filename]
                place = f"{Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else f"seed {seed}"
                if place not in places:
                    print(f"{target}, seed {seed}, {place}: {error!r:.200}", flush=True)
                places.add(place)
    print(f"{len(places)} findings")
    raise SystemExit(bool(places))


if __name__ == "__main__":
    main()
