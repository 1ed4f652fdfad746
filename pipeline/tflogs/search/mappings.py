"""The fields of each table's documents, and the index templates that declare them."""

import string

import pyarrow as pa

from tflogs import tables
from tflogs.analysis.advisories import schemas
from tflogs.search.client import Json
from tflogs.tables import (
    BOOLEAN,
    ENRICHED,
    EVENTS,
    INTEGER,
    KEYWORD,
    KEYWORDS,
    LABELS,
    NUMBER,
    RUNS,
    TEXT,
    TIME,
    Column,
    Table,
)


def _advisory_column(field: pa.Field) -> Column:
    if pa.types.is_list(field.type):
        return Column(field.name, KEYWORDS, "")
    kinds = {kind.arrow: kind for kind in (KEYWORD, INTEGER, NUMBER, BOOLEAN, TIME)}
    return Column(field.name, TEXT if field.name == "message" else kinds[field.type], "")


# Mutes and tickets are settings of whoever asks, and the indexer has none.
ADVISORIES = Table(
    "advisories",
    "release and symptom, as `tflogs advisories` has them",
    tuple(_advisory_column(field) for field in schemas.ADVISORIES if field.name not in ("muted", "tickets")),
)
INDEXED = (*ENRICHED, ADVISORIES)
# The index of the cursor and the receipts has this in the place of a table's name.
STATE = "state"

# Dashboards cannot join, so each document has these of its run.
OF_THE_RUN = ("repository", "stack", "job_url", "tool", "tool_version", "command")
# This changes with the run's end, and every event of the run would have to be sent again.
_NOT_ON_EVENTS = ("uncounted_reason",)

_RELEASE = (
    Column("provider_name", KEYWORD, "Namespace and name, as in `tflogs rates`."),
    Column("release", KEYWORD, "`provider_name` and version."),
)
_OF_A_RELEASE = (
    Column("place", KEYWORD, "The run's repository and stack, to count the stacks that use a release."),
    Column("run_seconds", NUMBER, "The time from the run's first record to its last."),
)
_DERIVED = {
    "advisories": (
        *_RELEASE,
        Column("headline", KEYWORD, "What breaks, in words."),
        Column("comparison", KEYWORD, "The counts before and after, in words."),
    ),
    "runs": (
        *_OF_A_RELEASE,
        Column("tool_release", KEYWORD, "`tool` and `tool_version`."),
        Column("core_crashed", INTEGER, "1 if the core died, else 0."),
        Column("failed", INTEGER, "1 if the outcome is `failed`, else 0."),
    ),
    "events": (Column("fields", LABELS, "The `key=value` fields of the message."),),
    "crashes": (*_RELEASE, Column("context", KEYWORD, "A query for the run, with only the events around the crash.")),
    "provider_runs": (
        *_RELEASE,
        *_OF_A_RELEASE,
        Column("failed", INTEGER, "1 if the run failed with an error of this provider, else 0."),
        Column("work", KEYWORD, "`change` or `read`, as `changed` says."),
        Column("crashed_runs", INTEGER, "`crashed` again, to be summed: that field is shown as a percentage."),
        Column("once_per_version", BOOLEAN, "True for one row of a run and `release`: a crashed one, if any."),
        Column("once_per_provider", BOOLEAN, "The same for a run and `provider_name`."),
    ),
}
SORT_KEYS = {"provider_version": "version_sort", "tool_version": "tool_version_sort"}
_BATCH = Column("batch", INTEGER, "The batch of the store from which the document was written.")

_ECS = {
    "@timestamp": "seen_at",
    "error.stack_trace": "trace",
    "error.type": "error_class",
    "event.sequence": "seq",
    "host.name": "runner",
    "http.request.method": "http_method",
    "http.response.status_code": "http_status",
    "log.file.path": "source",
    "log.level": "level",
    "log.logger": "logger",
    "process.exit_code": "exit_code",
    "process.pid": "pid",
    "url.full": "http_url",
}

# A longer term would reject its document: Lucene takes 32,766 bytes, and a character has up to four.
_KEYWORD: Json = {"type": "keyword", "ignore_above": 8191}
_TYPES: dict[tables.Type, Json] = {
    KEYWORD: _KEYWORD,
    KEYWORDS: _KEYWORD,
    TEXT: {"type": "text", "analyzer": "code", "norms": False},
    INTEGER: {"type": "long"},
    NUMBER: {"type": "double"},
    BOOLEAN: {"type": "boolean"},
    TIME: {"type": "date"},
    LABELS: {"type": "flat_object"},
}
# The standard analyzer reads `box.createBox` as one word, so that neither part would be found.
_SEPARATORS = ["whitespace", "symbol", *(sign.replace("\\", "\\\\") for sign in string.punctuation if sign != "_")]
_ANALYSIS = {
    "tokenizer": {"code": {"type": "char_group", "tokenize_on_chars": _SEPARATORS}},
    "analyzer": {"code": {"type": "custom", "tokenizer": "code", "filter": ["lowercase"]}},
}
_SEARCHED_KEYWORDS = ("run_id", "resource", "resources", "name", "tf_req_id", "function", "signature", "repository")


def run_columns(table: Table) -> tuple[str, ...]:
    """Returns the columns of `runs` that the documents of that table repeat."""
    if table in (RUNS, ADVISORIES):
        return ()
    return OF_THE_RUN if table is EVENTS else OF_THE_RUN + _NOT_ON_EVENTS


def fields(table: Table) -> list[Column]:
    """Returns all fields of a table's documents: its columns, those of its run, and the derived ones."""
    own = [*table.columns, *(column for column in RUNS.columns if column.name in run_columns(table))]
    keys = [
        Column(SORT_KEYS[one.name], INTEGER, f"Sorts as `{one.name}` does.") for one in own if one.name in SORT_KEYS
    ]
    return [*own, *keys, *_DERIVED.get(table.name, ()), _BATCH]


def aliases(table: Table) -> dict[str, str]:
    """Returns the names of the Elastic Common Schema that apply to a table, each with its field."""
    names = {column.name for column in fields(table)}
    return {alias: name for alias, name in _ECS.items() if name in names}


def mapping(table: Table) -> Json:
    properties = {column.name: _TYPES[column.type] for column in fields(table)}
    properties |= {alias: {"type": "alias", "path": name} for alias, name in aliases(table).items()}
    return {"dynamic": "strict", "properties": properties}


def shared_settings(prefix: str) -> tuple[str, Json]:
    """Returns the name and the first body of the component template that is the operator's to change."""
    return f"{prefix}.settings", {"template": {"settings": {"number_of_shards": 1, "auto_expand_replicas": "0-1"}}}


def templates(prefix: str) -> dict[str, Json]:
    """Returns the index templates by name: one for each table, and one for the indexer's state."""
    contents = {table.name: _settings_and_mappings(table) for table in INDEXED}
    contents[STATE] = {"settings": {"number_of_shards": 1}, "mappings": {"enabled": False}}
    shared, _body = shared_settings(prefix)
    return {
        f"{prefix}.{name}": {
            "index_patterns": [f"{prefix}.{name}.*"],
            "priority": 200,
            "composed_of": [shared],
            "template": content,
        }
        for name, content in contents.items()
    }


def _settings_and_mappings(table: Table) -> Json:
    searched = [one.name for one in fields(table) if one.type is TEXT or one.name in _SEARCHED_KEYWORDS]
    return {"settings": {"analysis": _ANALYSIS, "query.default_field": searched}, "mappings": mapping(table)}
