"""Writes the files that derive from declarations in the code: make generate"""

import json
from pathlib import Path

from tflogs import tables
from tflogs.enrich.result import UNCOUNTED_REASONS
from tflogs.search import mappings, permissions
from tflogs.search.dashboards.objects import ndjson

ROOT = Path(__file__).parent.parent
FOLDERS = ("schemas", "dashboards", "deploy/opensearch")

JSON_TYPES = {
    tables.KEYWORD: {"type": ["string", "null"]},
    tables.TEXT: {"type": ["string", "null"]},
    tables.INTEGER: {"type": ["integer", "null"]},
    tables.NUMBER: {"type": ["number", "null"]},
    tables.BOOLEAN: {"type": ["boolean", "null"]},
    tables.TIME: {"type": ["string", "null"], "format": "date-time"},
    tables.KEYWORDS: {"type": "array", "items": {"type": "string"}},
    tables.LABELS: {"type": "object", "additionalProperties": {"type": "string"}},
}


def column_reference():
    lines = [
        "# Columns",
        "",
        "Generated from `pipeline/tflogs/tables.py` by `make generate`.",
        "Times are in UTC. What a log does not show is null.",
    ]
    for table in reversed(tables.ENRICHED):
        lines += ["", f"## {table.name}", "", f"One row per {table.row}.", ""]
        lines += ["| column | type | meaning |", "| --- | --- | --- |"]
        lines += [f"| `{column.name}` | {column.type.name} | {column.meaning} |" for column in table.columns]
        if table is tables.RUNS:
            lines += ["", "| `uncounted_reason` | meaning |", "| --- | --- |"]
            lines += [f"| `{reason}` | {meaning} |" for reason, meaning in UNCOUNTED_REASONS.items()]
    return "\n".join(lines) + "\n"


def json_schema(table):
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": table.name,
        "description": f"One row per {table.row}.",
        "type": "object",
        "properties": {one.name: {**JSON_TYPES[one.type], "description": one.meaning} for one in table.columns},
    }
    return json.dumps(schema, indent=2) + "\n"


def index_templates():
    templates = dict([mappings.shared_settings("tflogs")]) | mappings.templates("tflogs")
    return {f"schemas/opensearch/{name}.json": json.dumps(body, indent=2) + "\n" for name, body in templates.items()}


def generated():
    """Each file's content, by its path in the repository."""
    return {
        "schemas/README.md": column_reference(),
        **{f"schemas/{table.name}.schema.json": json_schema(table) for table in tables.ENRICHED},
        **index_templates(),
        **{
            f"deploy/opensearch/{name}.json": json.dumps(role, indent=2) + "\n"
            for name, role in permissions.roles("tflogs").items()
        },
        "dashboards/tflogs.ndjson": ndjson("tflogs"),
    }


if __name__ == "__main__":
    for name, content in generated().items():
        (ROOT / name).parent.mkdir(exist_ok=True, parents=True)
        (ROOT / name).write_text(content)
