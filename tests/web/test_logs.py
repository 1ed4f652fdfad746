"""A run's log: where it opens, its filters and its parts."""

import pytest

from tests.support import example, query
from tests.support import written as w
from tests.support.chunks import chunks_of, deliver
from tests.web.conftest import ingest
from tests.web.support import serving
from tflogs.load.consumer import InboxConsumer
from tflogs.store.delta import DeltaStore
from tflogs.wire.protocol import Chunk, Process

pytestmark = pytest.mark.xdist_group("pages")


@pytest.fixture(scope="module")
def examples(example_store):
    with serving(example_store) as pages:
        yield pages


def run_of(store, name):
    return query(store, f"select run_id from runs where source like '%{name}.log%'")[0]["run_id"]


def numbers(page):
    return [int(line.attributes["id"][1:]) for line in page.all(".line") if "id" in line.attributes]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("crashed-random-3.7.2", "panic: runtime error: makeslice"),
        ("crashed-random-3.7.2-json", "panic: runtime error: makeslice"),
        ("crashed-random-3.7.2-no-log", "Stack trace from"),
        ("crashed-provider-killed", "signal: killed"),
        ("failed-random-3.6.3", "Create Random Integer Error"),
    ],
)
def test_a_log_opens_at_its_fault_and_numbers_lines_as_its_file_does(example_store, examples, name, words):
    location = examples.request(f"/runs/{run_of(example_store, name)}/log").headers["location"]
    page, anchor = examples.get(location), location.partition("#")[2]
    assert words in page.one(f"#{anchor}").text
    assert words in example(name).decode().split("\n")[int(anchor[1:]) - 1]
    assert "fault" in page.one(f"#{anchor}").attributes["class"]
    assert numbers(page) == sorted(set(numbers(page)))


@pytest.mark.parametrize(
    ("parameters", "condition"),
    [
        ("from=0", "true"),
        ("level=INFO", "coalesce(level, '') not in ('TRACE', 'DEBUG')"),
        ("plugin=random", "provider = 'random'"),
        ("resource=random_id.suffix&q=APPLY", "resource = 'random_id.suffix' and message ilike '%apply%'"),
    ],
)
def test_the_parts_of_a_filtered_log_hold_each_event_once(example_store, examples, parameters, condition):
    run_id = run_of(example_store, "crashed-random-3.7.2-json")
    wanted = query(example_store, f"select line from events where run_id = '{run_id}' and {condition} order by seq")
    forwards = [examples.get(f"/runs/{run_id}/log?{parameters}")]
    while "Later lines" in forwards[-1].one("#end").text:
        forwards.append(examples.get(forwards[-1].link("Later lines")))
    backwards = [examples.get(forwards[0].one(".log-bar").link("End"))]
    while "Earlier lines" in backwards[0].text:
        backwards.insert(0, examples.get(backwards[0].link("Earlier lines")))
    for parts in (forwards, backwards):
        assert [number for page in parts for number in numbers(page)] == [row["line"] for row in wanted] != []


def test_a_crash_that_only_stderr_shows_opens_there(store):
    log, stderr = w.begin() + w.walk() + w.record("one") * 9, w.trace("github.com/hashicorp/terraform/internal/x.F")
    [chunk] = chunks_of(log.encode(), process=Process(exit_code=2))
    deliver(opened := DeltaStore.existing_or_new(store), Chunk(chunk.header, chunk.log, stderr.encode()))
    InboxConsumer(opened, 900).drain_present()
    with serving(store) as pages:
        location = pages.request(pages.get(f"/sources/{'a' * 16}").link("Log, at the crash")).headers["location"]
        page = pages.get(location)
    assert location.endswith("?line=1&stream=stderr#E1")
    assert "panic: runtime error" in page.one("#E1").text
    assert "Terraform version" in page.one("#L1").text


def test_a_page_of_long_lines_stays_small(store, tmp_path):
    ingest(store, tmp_path / "logs", [w.begin() + w.record("word " * 6000) * 100])
    with serving(store) as pages:
        page = pages.get(f"/runs/{run_of(store, '0')}/log?from=0")
    assert 10 < len(page.all(".line")) < 30
    assert page.link("Later lines")
