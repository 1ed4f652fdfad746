"""A page that has nothing to show says what happened and what to do."""

import shutil
from datetime import timedelta

import pytest

from examples.fleet import replayed
from harness.synthetic import Run
from tests.analysis.support import MONDAY, put
from tests.support import query, tflogs
from tests.web.conftest import ingest
from tests.web.support import serving
from tflogs.store.delta import DeltaStore
from tflogs.web.app import ROUTES

pytestmark = pytest.mark.xdist_group("pages")


def test_an_empty_store_says_how_to_fill_it_and_then_shows_its_first_run(store):
    DeltaStore.existing_or_new(store)
    with serving(store) as pages:
        for path in (path for path in ROUTES.values() if "{" not in path):
            assert "tflogs ingest" in pages.get(path).one("main").text
        put(store, [Run(MONDAY, {"dns": "1.0.0"})])
        assert pages.get("/").table("rates")[0][:2] == ["corp/dns 1.0.0", "1"]


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/runs/0123456789abcdef-1", 404, "may still be on its way"),
        ("/runs/'/log", 404, "may still be on its way"),
        ("/sources/0123456789abcdef", 404, "may still be on its way"),
        ("/crashes/v1:dns:nothing", 404, "No stored run has crashed with"),
        ("/errors/nothing", 404, "No stored run has an error"),
        ("/providers/other/dns", 404, "No stored run has started other/dns"),
        ("/core/nothing", 404, "No stored run shows"),
        ("/repositories/nothing", 404, "--label"),
        ("/reports/2026-W11/index.html", 404, "has stored no report"),
        ("/nothing", 404, "Check the address"),
        ("/reports/soon", 400, "is no ISO week"),
        ("/?since=soon", 400, "'soon' is no time"),
        ("/?since=2026-02-01&until=2026-01-01", 400, "must begin before it ends"),
        ("/?provider=corp/dns", 400, "give its short name"),
        ("/runs?before=99999999999999999999", 400, "no place in the list"),
        ("/runs/x/log?line=1;drop", 400, "line must be a whole number"),
        ("/events?q=%00", 400, "null character"),
        ("/?since=2030-01-01", 200, "No finished run fits"),
        ("/?repository=')--", 200, "No finished run fits"),
        ("/events?q=a&until=2001-01-01", 200, "No stored event"),
        ("/providers/corp/dns?since=2030-01-01", 200, "No counted run"),
        ("/crashes/v1:dns:index:newBug?repository=acme/search", 200, "No run within these filters"),
        ("/errors/quota-exceeded?provider=cloud", 200, "No run within these filters"),
        ("/repositories/acme/search?since=1h", 200, "No run fits"),
    ],
)
def test_an_address_without_an_answer(pages, path, status, words):
    assert words in pages.get(path, status).one("main").text


def test_a_pruned_an_erased_and_a_lost_run(store, tmp_path):
    ingest(store, tmp_path / "logs", [replayed("crashed-random-3.7.2", "cloud", "1.0.0", MONDAY - timedelta(400), 1)])
    [run] = query(store, "select run_id from runs")
    with serving(store) as pages:
        tflogs("prune", "--store", store, "--keep-events", "30d")
        log = pages.get(f"/runs/{run['run_id']}/log")
        assert "This log has been pruned" in log.text
        assert "panicked" in pages.get(log.link("its page")).text
        tflogs("prune", "--store", store, "--erase-run", run["run_id"])
        assert pages.get(f"/runs/{run['run_id']}", 404).one("h1").text == "This run was erased"
        shutil.rmtree(store / "runs")
        assert pages.get("/", 503).one("h1").text == "The store cannot be read"


def test_two_providers_of_one_name_have_pages_of_their_own(store):
    put(store, [Run(MONDAY, {"dns": "1.0.0"}, "f", registry=f"example.com/{name}") for name in ("a", "b", "b")])
    with serving(store) as pages:
        providers, crashes = pages.get("/providers/dns"), pages.get("/crashes/v1:dns:index:f")
        for name, runs in (("a", 1), ("b", 2)):
            assert pages.get(providers.link(f"{name}/dns")).table("rates")[0][1] == str(runs)
            crash = pages.get(crashes.link(f"v1:{name}/dns"))
            assert (crash.one(".tiles").texts("b")[0], len(crash.table("runs"))) == (str(runs), runs)


def test_a_stored_report_is_served_as_it_was_sent(store):
    put(store, [Run(MONDAY, {"dns": "1.0.0"})])
    DeltaStore.existing(store).write("reports/2026-W10/index.html", b"<p>as sent</p>")
    with serving(store) as pages:
        reply = pages.request(pages.get("/reports").link("As sent"))
    assert reply.data == b"<p>as sent</p>"
    assert reply.headers["content-security-policy"].startswith("default-src 'none'; style-src 'unsafe-inline'; img")


def test_a_providers_page_lacks_the_errors_of_its_namesake(store):
    put(
        store, [Run(MONDAY, {"dns": "1.0.0"}, error=f"no {name} left", registry=f"example.com/{name}") for name in "ab"]
    )
    with serving(store) as pages:
        page = pages.request("/providers/a/dns").data.decode()
    assert ("no a left" in page, "no b left" in page) == (True, False)
