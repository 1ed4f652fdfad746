"""A release that declares one more column, made as docs/development.md says, works on an earlier release's store."""

import json
import os
import shutil
import subprocess
import sys

from deltalake import DeltaTable

from tests.support import EXAMPLES, ROOT, tflogs


def test_a_new_column_is_null_in_old_rows_until_they_are_reprocessed(tmp_path, store):
    package = shutil.copytree(ROOT / "pipeline/tflogs", tmp_path / "later/tflogs")
    for name, before, line in (
        ("tables.py", 'Column("http_method"', 'Column("caller", KEYWORD, "Who logged it."),'),
        (
            "parse/fields.py",
            '"http_method": FieldSpec',
            '"caller": FieldSpec(("@caller",), "main.go:1", max_bytes=255),',
        ),
    ):
        (package / name).write_text((package / name).read_text().replace(before, f"{line} {before}"))

    def later(*arguments):
        command = [sys.executable, "-m", "tflogs", *arguments, "--store", store, "--format", "json"]
        return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(package.parent)}))

    def runs_with_callers():
        [row] = later("sql", "select count(distinct run_id) filter (caller is not null) as n from events")
        return row["n"]

    tflogs("ingest", EXAMPLES / "crashed-random-3.7.2.log", "--store", store)
    assert runs_with_callers() == 0
    later("ingest", EXAMPLES / "failed-random-3.7.2.log")
    later("compact")
    assert runs_with_callers() == 1
    assert any(DeltaTable(store / "events").to_pyarrow_table(engine="datafusion")["caller"].to_pylist())
    later("reprocess")
    assert runs_with_callers() == 2
    assert "a later release has stored events.caller" in tflogs("reprocess", "--store", store, status=1).stderr
