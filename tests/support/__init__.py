"""Ways to drive tflogs from a test."""

import gzip
import json
from collections import defaultdict
from pathlib import Path

from click.testing import CliRunner

from harness.service import COMMAND as COMMAND
from harness.stored import stored_bytes as stored_bytes
from tflogs.cli.main import main
from tflogs.enrich.enricher import Enricher, Source
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import Redactor
from tflogs.tables import ENRICHED, TABLES

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples" / "logs"
EXAMPLE_NAMES = sorted(path.name.partition(".log")[0] for path in EXAMPLES.iterdir())
RECEIVED_AT = 1_800_000_000_000_000


def example(name):
    [path] = EXAMPLES.glob(f"{name}.log*")
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def tflogs(*arguments, status=0, stdin=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def rows(*arguments):
    return json.loads(tflogs(*arguments, "--format", "json").stdout)


def query(store, sql):
    return rows("sql", sql, "--store", store)


def contents(store, without=()):
    """Every row of every table, in a fixed order."""
    return {
        table.name: query(store, f"select {', '.join(_quoted(table, without))} from {table.name} order by all")
        for table in ENRICHED
    }


def _quoted(table, without):
    return [f'"{name}"' for name in table.schema.names if name not in without]


def enrich(*chunks, path="job.log", process=None, stderr="", is_whole=True):
    """The tables of one log, given as consecutive chunks, with no store. With `process`, as `tflogs run` sent it."""
    redactor, enricher = Redactor(Policy()), Enricher(Source("s", path, {}, RECEIVED_AT))
    outputs = [enricher.feed(redactor.feed(one.encode() if isinstance(one, str) else one)) for one in chunks]
    if process:
        outputs.append(enricher.feed(redactor.finish()))
        outputs += enricher.finish_process(process, [stderr.encode()], is_whole=is_whole)
    else:
        outputs.append(enricher.finish(redactor.finish()))
    tables = defaultdict(list)
    for output in outputs:
        for part in output.events:
            # Columns without dictionaries become Python values in half the time.
            tables["events"] += part.cast(TABLES["events"].schema).to_pylist()
        for name, table_rows in output.rows.items():
            tables[name] += TABLES[name].from_rows(table_rows).to_pylist()
    tables["spans"].sort(key=lambda span: (span["log_line"], span["kind"]))
    return {table.name: tables[table.name] for table in ENRICHED}


def pick(table_rows, *columns):
    """One column as a list of values, or several as a list of tuples."""
    return [row[columns[0]] if len(columns) == 1 else tuple(row[name] for name in columns) for row in table_rows]
