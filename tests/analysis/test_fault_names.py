"""Faults that a store holds under several names."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.synthetic import write_loose
from tests.analysis.stories import NEW, OLD, Fleet
from tests.support import pick
from tests.support import written as w
from tflogs.analysis.advisories.assessment import Assessment
from tflogs.analysis.triage import Triage
from tflogs.store.query import LooseTables, Period


@pytest.mark.parametrize(("stored", "signatures"), [("create.func1", []), ("update.func1", [["create.func:func1.go"]])])
def test_a_crash_that_was_stored_with_its_closures_number_is_not_new(tmp_path, stored, signatures):
    fleet = Fleet(1)
    fleet.spread(fleet.stacks, OLD, (0, 54), apply=160, crash=40)
    fleet.spread(fleet.stacks[:2], NEW, (54, 56), crash=2)
    for run in fleet.runs:
        run.crash = run.crash and (stored if run.versions["cloud"] == OLD else "create.func:func1.go")
    write_loose(tmp_path, fleet.runs)
    crashes = pq.read_table(tmp_path / "crashes.parquet")
    traces = pa.array([w.trace(f"main.{stored}")] * len(crashes))
    crashes = crashes.set_column(crashes.schema.get_field_index("trace"), "trace", traces)
    pq.write_table(crashes, tmp_path / "crashes.parquet")
    advisories = Assessment(LooseTables(tmp_path), Period(), Triage()).advisories
    assert pick(advisories, "signatures") == [[f"v1:cloud:index:{name}" for name in names] for names in signatures]


@pytest.mark.parametrize(("stored", "advisories"), [("box logs is broken", 0), ("box logs is full", 1)])
def test_an_error_that_was_stored_with_its_resources_name_is_not_new(tmp_path, stored, advisories):
    fleet = Fleet(1)
    fleet.spread(fleet.stacks, OLD, (0, 54), apply=160, old_error=40)
    fleet.spread(fleet.stacks[:2], NEW, (54, 56), old_error=2)
    for run in fleet.runs:
        summary, name = (stored, "logs") if run.versions["cloud"] == OLD else ("box media is broken", "media")
        run.error, run.resources = run.error and summary, {f"acme_box.{name}": 1}
    write_loose(tmp_path, fleet.runs)
    assert len(Assessment(LooseTables(tmp_path), Period(), Triage()).advisories) == advisories
