"""Simulates a fleet of unequal stacks that takes up one release of a provider, with all that goes wrong besides."""

import math
import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from harness.synthetic import Run

OLD, NEW = "1.0.0", "1.1.0"
START = datetime(2026, 1, 5, tzinfo=UTC)
STACKS, RELEASE_DAY, DAYS = 200, 56, 84
MEAN_RUNS_A_DAY, MEAN_DAYS_TO_UPGRADE = 0.6, 7
MINUTE = 1 / 1440


class Fault(NamedTuple):
    name: str
    error_class: str | None = None  # None for a crash
    needs_change: bool = True


# The faults of every version, with their rates among the runs that can have them. The crashes add up to 1%.
BACKGROUND = {
    Fault("nilMap"): 0.006,
    Fault("badIndex"): 0.003,
    Fault("closedChannel"): 0.001,
    Fault("timed out", "timeout"): 0.015,
    Fault("already exists", "conflict"): 0.01,
    Fault("inconsistent result", "inconsistent_result"): 0.005,
    Fault("internal error", "other"): 0.005,
    Fault("rate exceeded", "throttling", needs_change=False): 0.005,
    Fault("access denied", "auth", needs_change=False): 0.005,
}
RISING, BREAKING = Fault("nilMap"), Fault("brokenType")
FLAKY_SHARE, FLAKY_FACTOR = 0.05, 20
BREAKAGES_A_RUN = 0.003  # a stack breaks for a reason of its own, and stays broken for some tries
OUTAGES_A_WEEK = 0.5
RETRY_CHANCE, SAME_FAULT_AGAIN = 0.6, 0.5
USERS_OF_TYPE = 0.25


@dataclass
class Outage:
    """It hits some of the stacks, whatever their version. With no fault, it makes their runs three times as slow."""

    start: float
    end: float
    stacks: set[int]
    fault: Fault | None
    rate: float


def simulate(seed, release="healthy"):
    """The runs in order of time. The release is `healthy`, `breaks a type` or `rises`, from 1% to 10% of changes."""
    rng = random.Random(f"{seed} {release}")
    outages, day = [], 0
    while (day := day + rng.expovariate(OUTAGES_A_WEEK / 7)) < DAYS:
        outages.append(_outage(rng, day))
    # From some day on, the whole fleet applies half or twice as often.
    shift = rng.uniform(RELEASE_DAY - 7, RELEASE_DAY + 14), rng.choice([0.5, 2])
    runs = [run for stack in range(STACKS) for run in _Stack(rng, stack, release, outages, shift).runs()]
    return sorted(runs, key=lambda run: run.at)


def _new_fault(rng):
    error_class = rng.choice([None, "other", "other", "auth", "configuration", "not_found"])
    return Fault(f"fault{rng.getrandbits(32):x}", error_class, needs_change=rng.random() < 0.5)


def _outage(rng, day):
    """From an hour to three days long; one in ten never ends."""
    days = math.inf if rng.random() < 0.1 else math.exp(rng.uniform(math.log(1 / 24), math.log(3)))
    stacks = set(rng.sample(range(STACKS), rng.randint(STACKS // 5, STACKS)))
    fault = rng.choice([None, rng.choice(list(BACKGROUND)), _new_fault(rng), _new_fault(rng)])
    return Outage(day, day + days, stacks, fault, rng.uniform(0.1, 0.3) if days == math.inf else rng.uniform(0.3, 1))


class _Stack:
    def __init__(self, rng, number, release, outages, shift):
        self.rng, self.release, self.shift = rng, release, shift
        self.outages = [one for one in outages if number in one.stacks]
        self.labels = {"repository": f"team-{number // 5}", "stack": f"stack-{number}"}
        self.runs_a_day = MEAN_RUNS_A_DAY * rng.lognormvariate(-0.5, 1)
        self.upgrade_day = RELEASE_DAY + rng.expovariate(1 / MEAN_DAYS_TO_UPGRADE)
        self.apply_shares = [rng.uniform(0.2, 0.7) for _ in (OLD, NEW)]
        self.seconds = rng.lognormvariate(4, 1)
        self.uses_type = rng.random() < USERS_OF_TYPE
        self.rates = dict(BACKGROUND)
        if rng.random() < FLAKY_SHARE:
            self.rates[rng.choice(list(BACKGROUND))] *= FLAKY_FACTOR
        self.breakage, self.broken_tries = None, 0

    def runs(self):
        rng, day = self.rng, 0
        while (day := day + rng.expovariate(self.runs_a_day)) < DAYS:
            if rng.random() < BREAKAGES_A_RUN:
                self.breakage, self.broken_tries = _new_fault(rng), rng.randint(1, 8)
            if rng.random() < BREAKAGES_A_RUN:  # it gains or loses many resources
                self.seconds *= rng.choice([0.5, 2])
            is_new = day >= self.upgrade_day
            applies = rng.random() < self.apply_shares[is_new] * (self.shift[1] if day > self.shift[0] else 1)
            changes = applies and rng.random() < 0.8
            fault = self._fault(day, is_new, changes)
            yield self._run(day, is_new, applies, changes, fault)
            while fault and rng.random() < RETRY_CHANCE:
                day += rng.uniform(2, 30) * MINUTE
                fault = self._fault(day, is_new, changes) or (fault if rng.random() < SAME_FAULT_AGAIN else None)
                yield self._run(day, is_new, applies, changes, fault)

    def _fault(self, day, is_new, changes):
        if self.broken_tries and (changes or not self.breakage.needs_change):
            self.broken_tries -= 1
            return self.breakage
        rates = [(one.fault, one.rate) for one in self.outages if one.fault and one.start <= day < one.end]
        if is_new and self.release == "breaks a type" and self.uses_type:
            rates.append((BREAKING, 1))
        if is_new and self.release == "rises":
            rates.append((RISING, 0.09))
        possible = (pair for pair in (*rates, *self.rates.items()) if changes or not pair[0].needs_change)
        return next((fault for fault, rate in possible if self.rng.random() < rate), None)

    def _run(self, day, is_new, applies, changes, fault):
        is_slowed = any(not one.fault and one.start <= day < one.end for one in self.outages)
        seconds = self.seconds * self.rng.lognormvariate(0, 0.6 if changes else 0.25) * (3 if is_slowed else 1)
        return Run(
            START + timedelta(days=day),
            {"cloud": NEW if is_new else OLD},
            fault.name if fault and not fault.error_class else None,
            self.labels,
            "apply" if applies else "plan",
            error_class=fault and fault.error_class,
            error=fault.name if fault and fault.error_class else None,
            seconds=seconds,
            changed=changes and (not fault or fault.needs_change),
        )
