"""The six dashboards. Their ids are in users' bookmarks, and must stay."""

from tflogs.search.dashboards.parts import ChartPanel, Controls, Dashboard, Dates, Listing, Metric, Terms

# As in `tflogs rates`: a run counts once for a version, and once for a provider.
_VERSION_RATE = "counted:true and once_per_version:true"
_PROVIDER_RATE = "counted:true and once_per_provider:true"
# The rows of a run that is still arriving are provisional: a cancellation first looks like a crash.
_FINAL = "not uncounted_reason:open"

_RUNS, _RATE = Metric("Runs"), Metric("Crash rate", "avg", "crashed")
_RATE_FIGURES = [_RATE, Metric("Crashed runs", "sum", "crashed_runs"), _RUNS]
_RUNS_HIT = Metric("Runs", "cardinality", "run_id")
_LAST_SEEN = Metric("Last seen", "max", "seen_at")
_SPREAD = [_RUNS_HIT, Metric("Repositories", "cardinality", "repository")]
_DURATIONS = [Metric("Mean ms", "avg", "duration_ms"), Metric("Longest ms", "max", "duration_ms"), Metric("Timed")]

_PROVIDER = Terms("Provider", "provider", missing="none")
_NAMED_PROVIDER = Terms("Provider", "provider_name", size=1000, by="Runs")
_RELEASE = Terms("Version", "release", size=1000, by="version_sort")
_VERSION = Terms("Version", "provider_version", by="version_sort", missing="unknown")
# Two providers of one name can have the same signature.
_SIGNATURE = (Terms("Signature", "signature", size=500), Terms("Provider", "provider_name", missing="none"))
_DAY, _WEEK = Dates("Day", "d"), Dates("Week", "w")
_BUSIEST_BY_WEEK = (Terms("Provider", "provider_name", size=10, by="_count"), _WEEK)


def _crashes_by(id: str, label: str, field: str) -> ChartPanel:
    buckets = (Terms(label, field, missing="unknown"),)
    return ChartPanel(
        f"crashes-by-{id}", f"Crashes by {label}", "table", "crashes", _FINAL, [Metric("Crashes")], buckets
    )


def _slowest(id: str, title: str, kind: str, what: Terms) -> ChartPanel:
    query = f"kind:{kind} and duration_ms:*"
    return ChartPanel(id, title, "table", "spans", query, _DURATIONS, (what, _PROVIDER, _VERSION))


# As in `tflogs rates --core`.
_CORE_RATE = "tool_release:* and not uncounted_reason:*"
_CORE = (Terms("Tool", "tool", by="Runs"), Terms("Version", "tool_release", size=1000, by="tool_version_sort"))


def _release_figures(crashed: str) -> list[Metric]:
    return [
        Metric("Stacks", "cardinality", "place"),
        _RUNS,
        Metric("Crash rate", "avg", crashed),
        Metric("Error rate", "avg", "failed"),
        Metric("Mean seconds", "avg", "run_seconds"),
    ]


def _adoption(id: str, title: str, table: str, query: str, release: str) -> ChartPanel:
    return ChartPanel(id, title, "histogram", table, query, [_RUNS], (Terms("Version", release, size=20), _WEEK))


# fmt: off
RELEASES = Dashboard(
    "releases", "Releases",
    "The advisories that stand, whatever the period, as `tflogs advisories` lists them. The figures below them pool "
    "all stacks, so two versions can differ in them only by who runs what. An advisory compares like with like.",
    [
        (14, [
            Listing("advisories", "Advisories", "advisories", "",
                    "release symptom confidence recommended_version headline comparison message repositories "
                    "exposed_stacks last_run_id job_url", "last_hit_at desc"),
        ]),
        (5, [
            Controls("release-filters", "Filters", "provider_runs", {"Provider": "provider_name"}),
        ]),
        (18, [
            ChartPanel("provider-releases", "Provider versions", "table", "provider_runs", _VERSION_RATE,
                       _release_figures("crashed"), (_NAMED_PROVIDER, _RELEASE)),
            _adoption("provider-adoption", "Adoption: runs by week of the 20 most used provider versions",
                      "provider_runs", _VERSION_RATE, "release"),
        ]),
        (18, [
            ChartPanel("provider-releases-by-work", "Provider versions by kind of work", "table", "provider_runs",
                       _VERSION_RATE, _release_figures("crashed"),
                       (_NAMED_PROVIDER, _RELEASE, Terms("Work", "work", by="Runs", missing="unknown"))),
        ]),
        (16, [
            ChartPanel("core-releases", "Terraform and OpenTofu versions", "table", "runs", _CORE_RATE,
                       _release_figures("core_crashed"), _CORE),
            _adoption("core-adoption", "Adoption: runs by week of Terraform and OpenTofu versions",
                      "runs", _CORE_RATE, "tool_release"),
        ]),
        (16, [
            ChartPanel("core-releases-by-command", "Terraform and OpenTofu versions by command", "table", "runs",
                       _CORE_RATE, _release_figures("core_crashed"),
                       (*_CORE, Terms("Command", "command", by="Runs", missing="unknown"))),
        ]),
    ],
)

RATES = Dashboard(
    "rates", "Crash rates",
    "Crashed runs over runs, as `tflogs rates` counts them. A rate over few runs says little. "
    "Click a version for its crashes.",
    [
        (5, [
            Controls("rate-filters", "Filters", "provider_runs",
                     {"Provider": "provider_name", "Repository": "repository", "Command": "command"}),
        ]),
        (20, [
            ChartPanel("rate-by-version", "Crash rate by provider and version", "table", "provider_runs", _VERSION_RATE,
                       _RATE_FIGURES, (_NAMED_PROVIDER, _RELEASE)),
            ChartPanel("rate-by-provider", "Crash rate by provider", "table", "provider_runs", _PROVIDER_RATE,
                       _RATE_FIGURES, (_NAMED_PROVIDER._replace(by="Crash rate"),)),
        ]),
        (14, [
            ChartPanel("rate-by-week", "Crash rate by week, for the ten most used providers", "line", "provider_runs",
                       _PROVIDER_RATE, [_RATE], _BUSIEST_BY_WEEK),
            ChartPanel("runs-by-week", "Runs behind those rates", "line", "provider_runs", _PROVIDER_RATE,
                       [_RUNS], _BUSIEST_BY_WEEK),
        ]),
        (16, [
            ChartPanel("rate-by-tool", "Crash rate by provider and Terraform version", "table", "provider_runs",
                       _PROVIDER_RATE, _RATE_FIGURES,
                       (_NAMED_PROVIDER, Terms("Tool", "tool", by="Runs", missing="unknown"),
                        Terms("Tool version", "tool_version", by="tool_version_sort", missing="unknown"))),
            ChartPanel("outside-rate", "Crashes outside the rate", "table", "provider_runs",
                       f"counted:false and crashed:1 and once_per_version:true and {_FINAL}",
                       [_RUNS], (_NAMED_PROVIDER, _RELEASE)),
        ]),
    ],
)

TRIAGE = Dashboard(
    "triage", "Crash triage",
    "One signature is one bug. In the list of crashes, click a run, its CI job, or the log lines around the crash.",
    [
        (14, [
            ChartPanel("signatures", "Signatures", "table", "crashes", _FINAL,
                       [*_SPREAD, Metric("First seen", "min", "seen_at"), _LAST_SEEN],
                       _SIGNATURE),
        ]),
        (18, [
            Listing("crashes", "Crashes", "crashes", _FINAL,
                    "context run_id job_url repository release signature resource message"),
        ]),
        (14, [
            ChartPanel("signature-versions", "Versions hit", "table", "crashes", _FINAL, _SPREAD,
                       (*_SIGNATURE, _VERSION)),
        ]),
        (12, [
            _crashes_by("phase", "phase", "phase"),
            _crashes_by("rpc", "RPC", "rpc"),
            _crashes_by("resource-type", "resource type", "resource_type"),
        ]),
    ],
)

RUN = Dashboard(
    "run", "One run",
    'Click a run anywhere, or search for `run_id:"…"`. A link from a crash shows only the events around it; '
    "shorten the search to the run for all of them.",
    [
        (7, [
            Listing("run-summary", "Run", "runs", "",
                    "run_id job_url repository stack tool tool_version command outcome exit_code source"),
        ]),
        (26, [
            Listing("run-events", "Events in order", "events", "",
                    "line level provider pid phase resource message", "seq asc"),
        ]),
        (12, [
            Listing("run-errors", "Errors", "errors", "", "error_class summary resource provider", "log_line asc"),
            Listing("run-plugins", "Plugin processes", "plugins", "",
                    "pid provider provider_version phase ended_at exit_error", "pid asc"),
        ]),
        (12, [
            Listing("run-walks", "Walks", "spans", "kind:walk", "name duration_ms log_line", "log_line asc"),
            Listing("run-resources", "Slowest resources", "spans", "kind:resource and duration_ms:*",
                    "name action duration_ms provider", "duration_ms desc"),
        ]),
    ],
)

ERRORS = Dashboard(
    "errors", "Errors and slowness",
    "Each distinct error counts once in a run. Times of RPCs need `TF_LOG=TRACE`, and times of resources "
    "need that, `tflogs run` or the console's output.",
    [
        (15, [
            ChartPanel("error-classes", "Error classes", "table", "errors", _FINAL, _SPREAD,
                       (Terms("Class", "error_class"), _PROVIDER)),
            ChartPanel("errors-by-day", "Errors by day", "histogram", "errors", _FINAL, [Metric("Errors")],
                       (_DAY, Terms("Class", "error_class"))),
        ]),
        (15, [
            ChartPanel("throttling", "Throttling", "table", "events", "error_class:throttling or http_status:429",
                       [Metric("Events"), _RUNS_HIT], (_PROVIDER, _VERSION)),
            Listing("latest-errors", "Latest errors", "errors", _FINAL, "run_id repository error_class summary"),
        ]),
        (18, [
            _slowest("slow-resource-types", "Slowest resource types", "resource",
                     Terms("Resource type", "resource_type")),
            _slowest("slow-rpcs", "Slowest RPCs", "rpc", Terms("RPC", "name")),
        ]),
    ],
)

COVERAGE = Dashboard(
    "coverage", "Coverage",
    "What the rates cannot see. `log_level` and `no_run_start` mostly mean that `TF_LOG` is below DEBUG. "
    "`no_run_end` means that a log stops before its run does, as when a runner vanishes.",
    [
        (15, [
            ChartPanel("runs-by-day", "Runs received", "histogram", "runs", "", [_RUNS],
                       (_DAY, Terms("Outcome", "outcome"))),
            ChartPanel("uncounted", "Runs outside the rates", "table", "runs", f"uncounted_reason:* and {_FINAL}",
                       [_RUNS], (Terms("Reason", "uncounted_reason"),)),
        ]),
        (15, [
            ChartPanel("hidden", "Runs whose log level hides crashes or healthy runs", "table", "runs",
                       "uncounted_reason:log_level or uncounted_reason:no_run_start", [_RUNS, _LAST_SEEN],
                       (Terms("Repository", "repository", missing="unknown"),
                        Terms("Level", "log_level", missing="none"))),
            ChartPanel("quiet-runners", "Runners, the longest silent first", "table", "runs", "", [_LAST_SEEN, _RUNS],
                       (Terms("Runner", "runner", ascending=True),)),
        ]),
        (15, [
            Listing("endless", "Runs whose end is unknown", "runs", "uncounted_reason:no_run_end",
                    "run_id job_url repository runner command outcome source"),
        ]),
        (15, [
            Listing("incomplete", "Incomplete runs", "runs", f"outcome:incomplete and {_FINAL}",
                    "run_id job_url repository runner command phases source"),
        ]),
    ],
)
# fmt: on

DASHBOARDS = (RELEASES, RATES, TRIAGE, RUN, ERRORS, COVERAGE)
