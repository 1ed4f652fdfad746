from datetime import timedelta

import pytest

from examples.fleet import replayed
from harness.synthetic import Run
from tests.analysis.support import HOSTILE, MONDAY, put, regressed, retries
from tests.support import tflogs
from tests.support import written as w
from tests.web.support import serving
from tflogs.web import cache

TICKETS = {"v1:dns:index:newBug": "https://tickets.example/7"}
HOSTILE_REPOSITORY = f"a/{HOSTILE}?#%2F/"


@pytest.fixture(autouse=True)
def no_stale_figures(monkeypatch):
    """Whether a result counts as slow would depend on the machine's load."""
    monkeypatch.setattr(cache, "MAX_STALE_SECONDS", 0)


def ingest(store, folder, logs, **labels):
    folder.mkdir()
    for number, log in enumerate(logs):
        (folder / f"{number}.log").write_text(log)
    tflogs("ingest", folder, "--store", store, *(f"--label={key}={value}" for key, value in labels.items()))


def rollout(store, folder, version, example, day, runs):
    """Recorded logs of the provider `cloud`, in three repositories."""
    for number, name in enumerate(("network", "payments", "search")):
        starts = (MONDAY + timedelta(days=day, hours=turn, minutes=number) for turn in range(runs))
        logs = [replayed(example, "cloud", version, start, 100) for start in starts]
        labels = {"repository": f"acme/{name}", "stack": "prod", "job_url": "https://ci.example/1"}
        ingest(store, folder / f"{name}-{version}", logs, **labels)


@pytest.fixture(scope="session")
def fleet(tmp_path_factory):
    """Weeks 10 and 11 of 2026. `cloud` regresses in recorded logs, and `dns` in made-up runs that have no log."""
    folder = tmp_path_factory.mktemp("pages")
    store, last_day = folder / "store", MONDAY + timedelta(days=13)
    made_up = [*regressed(hours=40), *retries("2.10.0", 6)]
    for number, run in enumerate(made_up):
        run.tool_version, run.seconds = "1.9.8", 20 + number % 50
        run.error = "quota-exceeded" if number % 40 == 7 and not run.crash else None
    outside = Run(last_day, {"dns": "2.10.0"}, "newBug", uncounted_reason="no_run_start")
    put(store, [*made_up, outside])
    rollout(store, folder, "4.2.0", "ok-random-3.6.3-1", 8, 8)
    rollout(store, folder, "4.3.0", "crashed-random-3.7.2", 9, 3)
    others = [replayed(name, "cloud", "4.1.0", last_day, 1) for name in ("crashed-core", "failed-random-3.6.3")]
    ingest(store, folder / "others", others, repository="acme/other")
    trace = w.relayed(w.trace(message=f"panic: {HOSTILE}"))
    hostile = w.begin() + w.walk() + w.started() + trace + w.exited(error="exit status 2") + w.box(HOSTILE, HOSTILE)
    hostile = hostile.replace(hostile[:10], f"{last_day:%Y-%m-%d}")
    labels = {"repository": HOSTILE_REPOSITORY, "stack": HOSTILE, "job_url": "javascript:alert(1)", "team": HOSTILE}
    ingest(store, folder / "hostile", [hostile], **labels)
    return store


@pytest.fixture(scope="session")
def pages(fleet):
    with serving(fleet, tickets=TICKETS) as pages:
        yield pages
