"""Calls `tflogs doctor`."""

import json

from click.testing import CliRunner

from tflogs.cli.main import main


def doctor(*arguments, **environment):
    """Returns the rows. Every secret in these tests holds `s3cret`, and none may be printed."""
    command = ["doctor", *map(str, arguments), "--format", "json"]
    result = CliRunner().invoke(main, command, env=environment, catch_exceptions=False)
    assert "s3cret" not in result.output
    rows = json.loads(result.stdout)
    assert result.exit_code == any(row["result"] == "failed" for row in rows)
    assert all(bool(row["remedy"]) == (row["result"] in ("warning", "failed")) for row in rows)
    return rows


def results(rows):
    return {row["check"]: row["result"] for row in rows}


def fault(rows, result="failed"):
    """Returns the only row with that result, as one line."""
    [row] = [row for row in rows if row["result"] == result]
    return f"{row['check']}: {row['detail']} {row['remedy']}"
