import pytest

from tests.analysis.support import put, regressed, retries, runs_of


@pytest.fixture(scope="session")
def fleet(tmp_path_factory):
    """Weeks 10 and 11 of 2026, with a regression, a stuck pipeline and a version with three runs."""
    queue = runs_of("3.0.0", 200, ["old"], provider="queue") + runs_of("3.1.0", 150, week=1, provider="queue")
    runs = [
        *regressed(),
        *queue,
        *retries("3.1.0", provider="queue"),
        *runs_of("3.2.0", 3, ["x"], week=1, provider="queue"),
    ]
    for number, run in enumerate(runs):
        run.seconds, run.resources = 20 + number % 300, {f"acme_box.b{number % 3}": number % 97}
        run.error_class = "crash" if run.crash else "auth" if number % 11 == 0 else None
    outside = runs_of("2.10.0", 12, ["newBug"] * 12, week=1)
    for number, run in enumerate(outside):
        run.uncounted_reason = "open" if number < 5 else "no_run_start"
        run.error_class, run.resources = "crash", {"acme_box.outside": 1000 + number}
    return put(tmp_path_factory.mktemp("fleet") / "store", runs + outside)
