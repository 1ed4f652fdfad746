"""Made-up fleets."""

import random
import uuid
from datetime import UTC, datetime, timedelta

from harness.synthetic import Run, store_runs
from tests.support import written as w

MONDAY = datetime(2026, 3, 2, tzinfo=UTC)  # of week 10
NEW_BUG = "v1:dns:index:newBug"
HOSTILE = "=cmd()<script>alert(1)</script><!channel> @here [x](http://127.0.0.1) ``` \x1b[2J"
BOTH = ("repository", "stack")


def runs_of(version, count, crashes=(), *, week=0, provider="dns", keys=BOTH, start=MONDAY, hours=168):
    """Runs all over a fleet and a week. `crashes` has the function of each crash."""
    rng = random.Random(f"{provider} {version} {week}")
    functions = [*crashes, *[None] * (count - len(crashes))]
    places = ({"repository": f"team-{rng.randrange(10)}", "stack": f"s{rng.randrange(8)}"} for _ in functions)
    return [
        Run(
            start + timedelta(weeks=week, hours=hours * rng.random()),
            {provider: version},
            function,
            {key: place[key] for key in keys},
        )
        for function, place in zip(functions, places, strict=True)
    ]


def retries(version, count=50, *, week=1, provider="dns", keys=BOTH, minutes=3, crash="stuck", command="apply"):
    labels = {key: value for key, value in {"repository": "team-0", "stack": "s0"}.items() if key in keys}
    start = MONDAY + timedelta(weeks=week, days=2, hours=23)
    return [
        Run(start + timedelta(minutes=minutes * n), {provider: version}, crash, labels, command) for n in range(count)
    ]


def regressed(keys=BOTH, **when):
    return [
        *runs_of("2.9.0", 220, ["oldBug"] * 2, keys=keys, **when),
        *runs_of("2.10.0", 200, ["oldBug"] * 2 + ["newBug"] * 28, week=1, keys=keys, **when),
    ]


def put(store, runs):
    store_runs(store, runs, lambda: uuid.uuid4().hex[:16])
    return store


def crash_log(message="panic: runtime error: index out of range [3] with length 2"):
    trace = w.relayed(w.trace(message=message))
    return (
        w.begin() + w.walk() + w.started() + w.record("about to") + trace + w.exited(error="exit status 2") + w.lost()
    )
