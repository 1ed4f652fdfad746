"""Judges each version against those before it."""

from dataclasses import dataclass

import pyarrow as pa

from tflogs.analysis.regressions.evidence import Evidence, Release, Tally, pooled
from tflogs.analysis.statistics import fisher_p_value, q_values
from tflogs.analysis.triage import Triage
from tflogs.analysis.versions import is_prerelease
from tflogs.tables import TIME, Row

FALSE_DISCOVERY_RATE = 0.05
LEAST_CRASHES = 3
# A large fleet can prove a rise from 1.0% to 1.1%, which is no reason to roll back.
LEAST_RATIO = 1.5
# With no crash in so many runs, a rate of 10% is ruled out.
ENOUGH_RUNS = 30
# A baseline reaches back over versions until it has so many runs: one little-used version would hide any rise.
BASELINE_RUNS = 200
# Absence is claimed for many signatures at once, and without correction.
_ABSENCE_LEVEL = 0.01

_TEXT, _COUNT, _SHARE, _NAMES = pa.string(), pa.int64(), pa.float64(), pa.list_(pa.string())
VERSIONS = pa.schema(
    {
        **dict.fromkeys(["provider", "provider_version", "verdict", "recommended_version", "baseline_version"], _TEXT),
        "runs": _COUNT,
        "crashed_runs": _COUNT,
        "rate": _SHARE,
        "baseline_runs": _COUNT,
        "baseline_crashed_runs": _COUNT,
        "baseline_rate": _SHARE,
        "independent_runs": _COUNT,
        "independent_crashed_runs": _COUNT,
        "p_value": _SHARE,
        "q_value": _SHARE,
        **dict.fromkeys(["first_crash_at", "last_crash_at"], TIME.arrow),
        **dict.fromkeys(["baseline_versions", "new_signatures", "returned_signatures", "repositories"], _NAMES),
        "muted": pa.bool_(),
        "tickets": _NAMES,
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


@dataclass
class _Comparison:
    release: Release
    baseline: list[Release]  # the newest first
    p_value: float | None = None
    q_value: float | None = None
    is_suspect: bool = False  # worse than its baseline, before the correction for many tests

    @property
    def before(self) -> Tally:
        return pooled(one.trials for one in self.baseline)

    @property
    def verdict(self) -> str:
        trials = self.release.trials
        if self.is_suspect and trials.crashed >= LEAST_CRASHES:
            if excess(trials - self.release.worst, self.before) > FALSE_DISCOVERY_RATE:
                return "suspect"
            return "regression" if (self.q_value or 0) <= FALSE_DISCOVERY_RATE else "suspect"
        if trials.runs < ENOUGH_RUNS:
            return "too little data"
        return "suspect" if self.is_suspect else "no regression" if self.baseline else "no baseline"


def excess(one: Tally, other: Tally) -> float:
    """The p-value of Fisher's exact test that the first crashes more often."""
    return fisher_p_value(*one, *other) if one.crashed and other.runs else 1.0


def judge(evidence: Evidence, triage: Triage) -> list[Row]:
    """A row of `VERSIONS` for each version."""
    providers = [_compare(releases) for releases in evidence.providers]
    # The test takes the sum of both sides' crashes as given, so leaving out those with too few keeps it exact.
    tested = [
        one
        for comparisons in providers
        for one in comparisons
        if one.baseline and one.release.trials.crashed + one.before.crashed >= LEAST_CRASHES
    ]
    for one, q_value in zip(tested, q_values([one.p_value or 0 for one in tested]), strict=True):
        one.q_value = q_value
    return [_row(index, comparisons, triage) for comparisons in providers for index in range(len(comparisons))]


def regressions(evidence: Evidence, triage: Triage) -> list[Row]:
    return [row for row in judge(evidence, triage) if row["verdict"] == "regression"]


def signature_histories(evidence: Evidence) -> list[Row]:
    """A row of `SIGNATURES` for each signature of a provider's counted crashes."""
    return [
        _history(signature, releases)
        for releases in evidence.providers
        for signature in sorted({signature for release in releases for signature in release.signatures})
    ]


def _compare(releases: list[Release]) -> list[_Comparison]:
    comparisons: list[_Comparison] = []
    for release in releases:
        one = _Comparison(release, [])
        for earlier in reversed(comparisons):
            if one.before.runs >= BASELINE_RUNS:
                break
            if not earlier.is_suspect:
                one.baseline.append(earlier.release)
        if one.baseline:
            one.p_value = excess(release.trials, one.before)
            is_large = release.trials.rate >= LEAST_RATIO * one.before.rate
            one.is_suspect = is_large and one.p_value <= FALSE_DISCOVERY_RATE
        comparisons.append(one)
    return comparisons


def _row(index: int, comparisons: list[_Comparison], triage: Triage) -> Row:
    one, releases = comparisons[index], [other.release for other in comparisons]
    release, before, verdict = one.release, pooled(earlier.total for earlier in one.baseline), one.verdict
    new, returned = [], []
    if verdict in ("regression", "suspect"):
        known = {
            name for earlier in comparisons[:index] if not earlier.is_suspect for name in earlier.release.signatures
        }
        commonest = sorted(release.signatures, key=lambda name: (-release.signatures[name], name))
        new = [name for name in commonest if name not in known]
        lasted = {name for earlier in one.baseline for name in earlier.signatures}
        returned = [
            name
            for name in commonest
            if name not in {*new, *lasted} and _history(name, releases[: index + 1])["returned_in"]
        ]
    culprits, key = [*new, *returned], f"{release.provider}@{release.version}"
    is_muted = [triage.is_muted(name, release.namespace) for name in (key, *culprits)]
    tickets = [triage.ticket(name, release.namespace) for name in (key, *culprits)]
    return {
        "provider": release.provider,
        "provider_namespace": release.namespace,
        "provider_version": release.version,
        "verdict": verdict,
        "recommended_version": _recommended(comparisons, culprits) if verdict == "regression" else None,
        "baseline_version": one.baseline[0].version if one.baseline else None,
        "baseline_versions": [earlier.version for earlier in reversed(one.baseline)],
        "runs": release.total.runs,
        "crashed_runs": release.total.crashed,
        "rate": release.total.rate,
        "baseline_runs": before.runs,
        "baseline_crashed_runs": before.crashed,
        "baseline_rate": before.rate if before.runs else None,
        "independent_runs": release.trials.runs,
        "independent_crashed_runs": release.trials.crashed,
        "p_value": one.p_value,
        "q_value": one.q_value,
        "first_crash_at": release.first_crash_at,
        "last_crash_at": release.last_crash_at,
        "new_signatures": new,
        "returned_signatures": returned,
        "repositories": release.repositories,
        "muted": is_muted[0] or (bool(culprits) and all(is_muted[1:])),
        "tickets": list(dict.fromkeys(filter(None, tickets))),
    }


def _recommended(comparisons: list[_Comparison], culprits: list[str]) -> str | None:
    """A later version that still shows the regression's main crash is no way out, whatever its rate so far."""
    for one in reversed(comparisons):
        release = one.release
        has_culprit = bool(culprits) and culprits[0] in release.signatures
        if not (one.is_suspect or has_culprit or is_prerelease(release.version)) and release.trials.runs >= ENOUGH_RUNS:
            return release.version
    return None


def _history(signature: str, releases: list[Release]) -> Row:
    hit = [index for index, release in enumerate(releases) if signature in release.signatures]

    def is_absent_from(others: list[Release], shown_by: list[int]) -> bool:
        seen = pooled(Tally(releases[index].signatures[signature], releases[index].trials.runs) for index in shown_by)
        unseen = Tally(0, sum(release.trials.runs for release in others))
        return seen.crashed >= LEAST_CRASHES and unseen.runs >= ENOUGH_RUNS and excess(seen, unseen) <= _ABSENCE_LEVEL

    status, fixed_in, returned_in = "present", None, None
    for place, (index, following) in enumerate(zip(hit, [*hit[1:], len(releases)], strict=True)):
        if is_absent_from(releases[index + 1 : following], hit[: place + 1]):
            # A version with three runs cannot be said to hold the fix: name the one with which it is shown.
            ends = range(index + 1, following)
            fixed_in = next(
                releases[end].version for end in ends if is_absent_from(releases[index + 1 : end + 1], hit[: place + 1])
            )
            status = "returned" if following < len(releases) else "fixed"
            returned_in = releases[following].version if status == "returned" else None
    return {
        "signature": signature,
        "provider": releases[0].provider,
        "provider_namespace": releases[0].namespace,
        "status": status,
        "fixed_in": fixed_in,
        "returned_in": returned_in,
        "versions": [releases[index].version for index in hit],
        "free_versions": [
            one.version for one in releases if signature not in one.signatures and is_absent_from([one], hit)
        ],
    }
