"""The columns of an assessment's lists. docs/advisories.md and docs/regressions.md say what each means."""

import pyarrow as pa

from tflogs.tables import TIME

_TEXT, _COUNT, _NUMBER, _NAMES = pa.string(), pa.int64(), pa.float64(), pa.list_(pa.string())
_HITS = {
    **dict.fromkeys(["first_hit_at", "last_hit_at"], TIME.arrow),
    **dict.fromkeys(["last_run_id", "job_url"], _TEXT),
    **dict.fromkeys(["repositories", "stacks"], _NAMES),
}
_TRIAGE = {"muted": pa.bool_(), "tickets": _NAMES}

ADVISORIES = pa.schema(
    {
        **dict.fromkeys(["component", "provider", "provider_namespace", "provider_version"], _TEXT),
        **dict.fromkeys(["symptom", "confidence", "recommended_version", "work"], _TEXT),
        **dict.fromkeys(["signatures", "fingerprints"], _NAMES),
        "message": _TEXT,
        "resource_types": _NAMES,
        **dict.fromkeys(["runs", "affected_runs"], _COUNT),
        "rate": _NUMBER,
        "baseline_versions": _NAMES,
        **dict.fromkeys(["baseline_runs", "baseline_affected_runs"], _COUNT),
        **dict.fromkeys(["baseline_rate", "seconds", "baseline_seconds", "p_value"], _NUMBER),
        **dict.fromkeys(["total_runs", "total_crashed_runs"], _COUNT),
        **dict.fromkeys(["baseline_total_runs", "baseline_total_crashed_runs"], _COUNT),
        "upgraded_with": _NAMES,
        **_HITS,
        **dict.fromkeys(["exposed_repositories", "exposed_stacks"], _NAMES),
        **dict.fromkeys(["upgraded_repositories", "upgraded_stacks"], _NAMES),
        **_TRIAGE,
    }
)
INCIDENTS = pa.schema(
    {
        **dict.fromkeys(["component", "provider", "provider_namespace", "symptom"], _TEXT),
        **dict.fromkeys(["signature", "fingerprint", "message"], _TEXT),
        "versions": _NAMES,
        **dict.fromkeys(["runs", "affected_runs"], _COUNT),
        "ongoing": pa.bool_(),
        **_HITS,
        **_TRIAGE,
    }
)
VERSIONS = pa.schema(
    {
        **dict.fromkeys(["provider", "provider_version", "verdict", "recommended_version", "baseline_version"], _TEXT),
        "runs": _COUNT,
        "crashed_runs": _COUNT,
        "rate": _NUMBER,
        "baseline_runs": _COUNT,
        "baseline_crashed_runs": _COUNT,
        "baseline_rate": _NUMBER,
        "independent_runs": _COUNT,
        "independent_crashed_runs": _COUNT,
        "p_value": _NUMBER,
        "q_value": _NUMBER,
        **dict.fromkeys(["first_crash_at", "last_crash_at"], TIME.arrow),
        **dict.fromkeys(["baseline_versions", "new_signatures", "returned_signatures", "repositories"], _NAMES),
        **_TRIAGE,
        "provider_namespace": _TEXT,
    }
)
SIGNATURES = pa.schema(
    {
        **dict.fromkeys(["signature", "provider", "status", "fixed_in", "returned_in"], _TEXT),
        "versions": _NAMES,
        "free_versions": _NAMES,
        "provider_namespace": _TEXT,
    }
)
PIPELINES = pa.schema(
    {
        **dict.fromkeys(["provider", "provider_namespace", "provider_version", "repository", "stack"], _TEXT),
        "crashed_runs": _COUNT,
        **dict.fromkeys(["first_seen", "last_seen"], TIME.arrow),
        **dict.fromkeys(["last_run_id", "job_url"], _TEXT),
        "ongoing": pa.bool_(),
    }
)
