"""A log can be enriched from a later run on, with the rows that the whole gives."""

import pytest

from tests.support import RECEIVED_AT, example
from tflogs.enrich.enricher import Enricher, Source
from tflogs.enrich.reading import opens_run

SOURCE = Source("s", "job.log", {}, RECEIVED_AT)
NAMES = ["ok-terraform-0.12", "crashed-random-3.7.2-json", "crashed-core", "ok-plan-then-apply", "ok-random-3.1.0-1"]


def rows_from(run, output):
    found = {**output.rows, "events": [row for part in output.events for row in part.to_pylist()]}
    later = {name: [row for row in rows if int(row["run_id"][2:]) >= run] for name, rows in found.items()}
    return {name: rows for name, rows in later.items() if rows}


@pytest.mark.parametrize("count", range(1, len(NAMES)))
def test_each_start_that_the_enricher_offers_gives_the_rows_of_the_whole(count):
    earlier, whole = (b"".join(map(example, names)) for names in (NAMES[:count], NAMES))
    enricher = Enricher(SOURCE)
    enricher.finish(earlier)
    for start in filter(None, (enricher.restart_point, enricher.next_start)):
        rest = b"".join(whole.splitlines(keepends=True)[start.line - 1 :])
        assert opens_run(rest)
        expected = rows_from(start.number, Enricher(SOURCE).finish(whole))
        assert rows_from(1, Enricher(SOURCE, start).finish(rest)) == expected != {}
    assert enricher.restart_point.number >= count - 1


@pytest.mark.parametrize("above", [b"cut sho", b"\n", b"Apply complete!\n", b"2026-03-02T10:00:00.000Z [INFO]  more\n"])
def test_text_above_a_version_line_belongs_to_the_run_before(above):
    assert not opens_run(above + example("crashed-core"))
