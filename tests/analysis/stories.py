"""Stories of an upgrade in a fleet of twelve stacks, each with the advice that it should get."""

import random
from datetime import timedelta

from harness.synthetic import Run
from tests.analysis.support import BOTH, MONDAY

OLD, NEW, LATER = "1.0.0", "1.1.0", "1.2.0"
OLD_CORE, NEW_CORE = "1.9.8", "1.10.0"
TOFU = {"tool": "opentofu", "core": "1.8.0"}
HOUR = 1 / 24
_BOX, _DISK = {"resources": {"acme_box.a": 1}}, {"resources": {"acme_disk.a": 1}}
_READS = {"command": "plan", "changed": False}
KINDS = {
    "plan": _READS,
    "no_change": {"changed": False},
    "apply": _BOX,
    "disk_apply": _DISK,
    "wide_apply": {"resources": {"acme_box.a": 1, "acme_disk.a": 1}},
    "unnamed_apply": {},
    "crash": {"crash": "create", **_BOX},
    "old_crash": {"crash": "update", **_DISK},
    "plan_crash": {"crash": "read", **_READS},
    "net_plan_crash": {"crash": "read", "resources": {"acme_net.a": 1}, **_READS},
    "core_crash": {"core_crash": "walk", "changed": False},
    "error": {"error": "inconsistent result", "error_class": "inconsistent_result", **_BOX},
    "old_error": {"error": "bad range", **_DISK},
    "reworded_error": {"error": "invalid range", **_DISK},
    "request_failed": {"error": "request failed", **_BOX},
    "request_timed_out": {"error": "request failed", "detail": "timed out", "error_class": "timeout", **_BOX},
    "request_took_long": {"error": "request failed", "detail": "took long", **_BOX},
    "request_cut": {"error": "request failed", "detail": "because [text omitted]", **_BOX},
    "renamed_crash": {"crash": "modify", **_DISK},
    "plan_error": {"error": "cannot decode state", **_READS},
    "plan_error_in_apply": {"error": "cannot decode state", **_BOX},
    "script_error": {"error": "local-exec provisioner error", **_BOX},
    "destroy": {"command": "destroy", **_BOX},
    "targeted_destroy": {"command": "destroy", "destroys_stack": False, **_BOX},
    "plan_destroy": {"command": "plan", "destroys_stack": True, **_READS},
    "saved_destroy": {"destroys_stack": False, "phases": ("destroy",), **_BOX},
    "apply_destroy": {"destroys_stack": True, **_BOX},
    "failed_destroy": {"command": "destroy", "error": "token expired", "error_class": "auth", **_BOX},
    "validate": {"command": "validate", "changed": False},
    "plan_denied": {"error": "token expired", "error_class": "auth", **_READS},
    "plan_throttled": {"error": "rate exceeded", "error_class": "throttling", **_READS},
    "denied": {"error": "token expired", "error_class": "auth", **_BOX},
}
STORIES = {}


class Fleet:
    """Collects the runs of one provider. Days count from 0 to 56."""

    def __init__(self, seed, labels=BOTH, provider="cloud", *, refreshes=False):
        """With `refreshes`, each run shows a resource of its stack, and a data source that all stacks have."""
        self.refreshes = refreshes
        self.rng, self.labels, self.provider, self.runs = random.Random(f"{provider} {seed}"), labels, provider, []
        self.stacks = self.rng.sample([(f"team-{team}", name) for team in "abcdef" for name in ("net", "app")], 12)
        self.seconds = {stack: self.rng.uniform(20, 120) for stack in self.stacks}

    def run(self, stack, version, kind, day, *, slower=1, tool="terraform", core=OLD_CORE, beside=None):
        """`beside` has the versions of further providers in the run."""
        self.runs.append(
            Run(
                MONDAY + timedelta(days=day),
                {self.provider: version, **(beside or {})},
                labels={key: value for key, value in zip(BOTH, stack, strict=True) if key in self.labels},
                seconds=self.seconds[stack] * slower * self.rng.lognormvariate(0, 0.2),
                refreshed=("data.acme_user.me", f"acme_net.{'-'.join(stack)}") if self.refreshes else (),
                tool=tool,
                tool_version=core,
                **KINDS[kind],
            )
        )

    def spread(self, stacks, version, days, **arguments):
        """So many runs of each kind, dealt out over the stacks, at random times between the two days."""
        counts = {kind: arguments.pop(kind) for kind in KINDS if kind in arguments}
        for kind, count in counts.items():
            order = self.rng.sample(stacks, len(stacks))
            for number in range(count):
                self.run(order[number % len(order)], version, kind, self.rng.uniform(*days), **arguments)

    def new_stacks(self, repository, count):
        stacks = [(repository, f"new-{len(self.seconds) + number}") for number in range(count)]
        self.seconds |= dict.fromkeys(stacks, 60)
        return stacks

    def retry(self, stack, version, kind, day, tries, **arguments):
        for number in range(tries):
            self.run(stack, version, kind, day + number * HOUR / 3, **arguments)

    def past(self, until=40, version=OLD, **arguments):
        """A healthy time for all stacks."""
        self.spread(self.stacks, version, (0, until), plan=96, apply=180, **arguments)


def story(*advice):
    """Each advice is (provider, version, symptom, version to pin)."""
    return lambda tell: STORIES.setdefault(tell.__name__, (tell, set(advice)))


CRASHES, FAILS, IS_SLOW = (("cloud", NEW, symptom, OLD) for symptom in ("crash", "error", "slowdown"))

# Releases that are to blame.


@story(CRASHES)
def the_first_stack_crashes_and_goes_back(fleet):
    first = fleet.stacks[0]
    fleet.past(54)
    fleet.retry(first, NEW, "crash", 54.2, 3)
    fleet.spread(fleet.stacks, OLD, (54.6, 56), apply=24)


@story(FAILS)
def one_stack_fails_once_more_after_it_has_gone_back(fleet):
    fleet.past(50)
    fleet.spread(fleet.stacks[3:], OLD, (50, 56), apply=36)
    for day, stack in enumerate(fleet.stacks[:3], 51):
        fleet.retry(stack, NEW, "error", day, 2)
    fleet.run(fleet.stacks[0], OLD, "error", 53.5)


@story(FAILS)
def every_apply_fails_and_then_an_expired_token_hides_that(fleet):
    fleet.past(44)
    fleet.spread(fleet.stacks[:4], NEW, (44, 50), error=24)
    fleet.spread(fleet.stacks[:4], NEW, (50, 56), denied=24)


@story(CRASHES)
def one_stack_crashes_after_going_back_to_the_only_earlier_version(fleet):
    fleet.spread(fleet.stacks, OLD, (0, 50), disk_apply=180)
    fleet.spread(fleet.stacks[6:], OLD, (50, 56), apply=36)
    fleet.spread(fleet.stacks[:6], NEW, (50, 54), crash=30)
    fleet.run(fleet.stacks[0], OLD, "crash", 54.1)
    fleet.spread(fleet.stacks[1:6], OLD, (54, 56), disk_apply=15)


@story(CRASHES, ("cloud", LATER, "crash", OLD))
def stacks_go_back_to_a_version_that_had_never_done_the_work_and_crash_there_too(fleet):
    fleet.past(44)
    fleet.spread(fleet.stacks[3:], OLD, (44, 56), apply=72)
    fleet.spread(fleet.stacks[:3], NEW, (44, 50), disk_apply=15)
    fleet.spread(fleet.stacks[:3], LATER, (50, 53), crash=9)
    fleet.spread(fleet.stacks[:3], NEW, (53, 54), crash=3)


@story(CRASHES)
def the_first_stack_crashes_and_stays(fleet):
    fleet.past(54)
    fleet.retry(fleet.stacks[0], NEW, "crash", 54.2, 3)
    fleet.spread(fleet.stacks[1:], OLD, (54, 56), apply=11)


@story(CRASHES)
def the_first_stack_crashes_in_every_plan(fleet):
    fleet.past(54)
    fleet.retry(fleet.stacks[0], NEW, "plan_crash", 54.2, 4)


@story(FAILS)
def the_first_stack_fails_and_goes_back(fleet):
    fleet.past(54, old_error=12)
    fleet.retry(fleet.stacks[0], NEW, "error", 54.2, 3)
    fleet.spread(fleet.stacks, OLD, (54.6, 56), apply=24)


@story(CRASHES)
def the_first_stack_tries_again_a_week_later(fleet):
    first = fleet.stacks[:1]
    fleet.past(40)
    for day in (40, 48):
        fleet.retry(first[0], NEW, "crash", day, 2)
        fleet.spread(first, OLD, (day + 1, day + 7), apply=3)


@story(CRASHES)
def two_stacks_crash_once_each(fleet):
    fleet.past(55)
    fleet.spread(fleet.stacks[:2], NEW, (55, 56), crash=2)


@story(CRASHES)
def one_stack_crashes_while_others_upgrade_well(fleet):
    fleet.past(45)
    fleet.spread(fleet.stacks[1:6], NEW, (45, 56), plan=20, disk_apply=30)
    fleet.retry(fleet.stacks[0], NEW, "crash", 52, 4)
    fleet.spread(fleet.stacks[:1], OLD, (53, 56), apply=4)


@story(CRASHES)
def a_crash_hides_under_many_plans(fleet):
    fleet.past(45, old_crash=6)
    fleet.spread(fleet.stacks, NEW, (45, 56), plan=220, apply=7, old_crash=7)


@story(CRASHES)
def a_rare_crash_becomes_common(fleet):
    fleet.spread(fleet.stacks, OLD, (0, 30), apply=297, old_crash=3)
    fleet.spread(fleet.stacks, NEW, (30, 56), apply=180, old_crash=20)


@story(CRASHES)
def everyone_upgrades_crashes_and_goes_back_within_a_day(fleet):
    fleet.past(50)
    fleet.spread(fleet.stacks, NEW, (50, 50.3), apply=6, crash=14)
    fleet.spread(fleet.stacks, OLD, (50.5, 56), apply=36)


@story(CRASHES)
def a_bad_release_comes_beside_a_flaky_stack(fleet):
    fleet.past()
    fleet.spread(fleet.stacks[:1], OLD, (0, 56), apply=15, old_crash=15)
    fleet.spread(fleet.stacks[1:], NEW, (40, 56), apply=44, crash=11)


@story(CRASHES)
def a_bad_release_comes_during_an_outage(fleet):
    fleet.past(45)
    fleet.spread(fleet.stacks[:6], OLD, (45, 56), apply=36)
    fleet.spread(fleet.stacks[6:], NEW, (45, 56), apply=30, crash=14)
    fleet.spread(fleet.stacks[:6], OLD, (50, 51), denied=10)
    fleet.spread(fleet.stacks[6:], NEW, (50, 51), denied=10)


@story(CRASHES)
def an_outage_once_caused_the_same_crash(fleet):
    fleet.past()
    fleet.spread(fleet.stacks, OLD, (10, 11), crash=20)
    fleet.spread(fleet.stacks, NEW, (40, 56), apply=48, crash=16)


@story(CRASHES)
def only_the_users_of_one_type_crash(fleet):
    fleet.past()
    fleet.spread(fleet.stacks[3:], NEW, (40, 56), disk_apply=90)
    fleet.spread(fleet.stacks[:3], NEW, (40, 56), crash=12)


@story(CRASHES)
def short_lived_stacks_crash_in_their_only_run(fleet):
    fleet.spread(fleet.new_stacks("previews", 60), OLD, (0, 40), apply=60)
    fleet.spread(fleet.new_stacks("previews", 16), NEW, (40, 56), crash=16)


@story(FAILS)
def every_apply_fails(fleet):
    fleet.past()
    fleet.spread(fleet.stacks[:6], NEW, (40, 56), plan=30, error=24)


@story(FAILS)
def plans_fail(fleet):
    fleet.past()
    fleet.spread(fleet.stacks[:8], NEW, (40, 56), plan=32, plan_error=16, apply=24)


@story(FAILS)
def the_release_breaks_signing_in(fleet):
    fleet.past(45)
    fleet.spread(fleet.stacks[:6], OLD, (45, 56), apply=36)
    fleet.spread(fleet.stacks[6:], NEW, (45, 56), apply=12, denied=18)


@story(CRASHES, FAILS)
def one_release_has_two_symptoms(fleet):
    fleet.past()
    fleet.spread(fleet.stacks, NEW, (40, 56), apply=48, crash=12, error=12)


@story(IS_SLOW)
def plans_take_three_times_as_long(fleet):
    for stack in fleet.stacks:
        day = fleet.rng.uniform(30, 48)
        fleet.spread([stack], OLD, (0, day), plan=12, apply=4)
        fleet.spread([stack], NEW, (day, 56), plan=8, slower=3)


@story(IS_SLOW)
def the_applies_of_four_stacks_take_twice_as_long(fleet):
    fleet.past()
    fleet.spread(fleet.stacks[4:], OLD, (40, 56), apply=48)
    fleet.spread(fleet.stacks[:4], NEW, (40, 56), plan=16)
    fleet.spread(fleet.stacks[:4], NEW, (40, 56), apply=32, slower=2)


@story(IS_SLOW)
def the_first_stack_is_slow_and_goes_back(fleet):
    fleet.past(48)
    fleet.spread(fleet.stacks[:1], NEW, (48, 52), apply=6, slower=4)
    fleet.spread(fleet.stacks, OLD, (52, 56), apply=36)


@story(FAILS)
def two_stacks_fail_once_each(fleet):
    fleet.past(55, old_error=12)
    fleet.spread(fleet.stacks[:2], NEW, (55, 56), error=2)


@story(CRASHES)
def the_first_stack_was_flaky_in_another_way(fleet):
    fleet.past(54, old_crash=6)
    fleet.spread(fleet.stacks[:1], OLD, (0, 54), old_crash=3)
    fleet.retry(fleet.stacks[0], NEW, "crash", 54.2, 3)
    fleet.spread(fleet.stacks[:1], OLD, (54.6, 56), apply=2)


@story(FAILS)
def a_rare_error_goes_and_a_common_one_comes(fleet):
    fleet.past(old_error=12)
    fleet.spread(fleet.stacks, NEW, (40, 56), apply=48, reworded_error=24)


@story(FAILS)
def a_new_error_has_the_summary_of_an_old_one(fleet):
    fleet.past(request_timed_out=36)
    fleet.spread(fleet.stacks, NEW, (40, 56), apply=72, request_timed_out=18, request_took_long=18)


@story(FAILS)
def every_apply_fails_from_the_hour_in_which_everyone_upgrades(fleet):
    fleet.past(54)
    fleet.spread(fleet.stacks, NEW, (54, 56), plan=24, error=30)


@story(CRASHES)
def the_first_stack_keeps_crashing_and_then_its_token_expires(fleet):
    fleet.past(54)
    fleet.retry(fleet.stacks[0], NEW, "crash", 54.2, 4)
    fleet.run(fleet.stacks[0], NEW, "denied", 54.5)


@story(CRASHES)
def the_first_stack_crashes_and_then_changes_another_type(fleet):
    fleet.past(50)
    fleet.retry(fleet.stacks[0], NEW, "crash", 50.5, 3)
    fleet.run(fleet.stacks[0], NEW, "disk_apply", 51)


@story(FAILS)
def the_first_stack_fails_whenever_it_changes_one_type(fleet):
    fleet.past(50)
    fleet.retry(fleet.stacks[0], NEW, "error", 50.5, 3)
    fleet.spread(fleet.stacks[:1], NEW, (51, 56), disk_apply=30)
    fleet.run(fleet.stacks[0], NEW, "error", 54)


@story(CRASHES)
def two_stacks_crash_once_each_and_then_change_another_type(fleet):
    fleet.past(55)
    fleet.spread(fleet.stacks[:2], NEW, (55, 56), crash=2)
    fleet.run(fleet.stacks[0], NEW, "disk_apply", 56.5)


@story(CRASHES, ("cloud", LATER, "crash", OLD))
def the_next_release_crashes_alike_and_then_changes_another_type(fleet):
    fleet.past(56)
    fleet.spread(fleet.stacks[:4], NEW, (40, 41), crash=4)
    fleet.run(fleet.stacks[0], LATER, "crash", 47)
    fleet.run(fleet.stacks[0], LATER, "disk_apply", 48)


@story(CRASHES)
def two_stacks_crash_once_each_and_then_a_token_expires(fleet):
    fleet.past(55)
    fleet.spread(fleet.stacks[:2], NEW, (55, 56), crash=2)
    fleet.run(fleet.stacks[0], NEW, "denied", 56.5)


@story(CRASHES, ("cloud", LATER, "crash", OLD))
def the_next_release_crashes_alike_in_its_only_run(fleet):
    fleet.past(56)
    fleet.spread(fleet.stacks[:4], NEW, (40, 41), plan_crash=4)
    fleet.run(fleet.stacks[0], LATER, "plan_crash", 47)


@story(CRASHES)
def the_stacks_that_were_hit_work_around_it(fleet):
    fleet.past()
    fleet.spread(fleet.stacks[:6], NEW, (40, 42), crash=12)
    fleet.spread(fleet.stacks[6:], OLD, (40, 42), apply=18)
    fleet.spread(fleet.stacks[:6], NEW, (42, 56), disk_apply=90)


# What to pin.


def _bad_release(fleet):
    fleet.past(30)
    fleet.spread(fleet.stacks, NEW, (30, 42), plan=24, apply=30, crash=18)


@story(("cloud", NEW, "crash", LATER))
def a_later_release_fixes_it(fleet):
    _bad_release(fleet)
    fleet.spread(fleet.stacks, LATER, (42, 56), plan=24, apply=48)


@story(CRASHES)
def a_later_release_has_changed_nothing_yet(fleet):
    _bad_release(fleet)
    fleet.spread(fleet.stacks, LATER, (42, 56), plan=40, no_change=20)


@story(CRASHES)
def a_later_release_has_changed_only_other_types(fleet):
    _bad_release(fleet)
    fleet.spread(fleet.stacks, LATER, (42, 56), disk_apply=48)


@story(CRASHES, ("cloud", LATER, "crash", OLD))
def a_later_release_inherits_it(fleet):
    _bad_release(fleet)
    fleet.spread(fleet.stacks, LATER, (42, 56), apply=30, crash=18)


@story(CRASHES, ("cloud", LATER, "crash", OLD))
def a_later_release_inherits_it_in_stacks_that_were_renamed(fleet):
    _bad_release(fleet)
    renamed = [stack for team in "abcdef" for stack in fleet.new_stacks(f"team-{team}", 1)]
    fleet.spread(renamed, NEW, (42, 44), apply=8, crash=4)
    fleet.spread(renamed, LATER, (44, 56), apply=30, crash=18)


@story(CRASHES, ("cloud", LATER, "crash", OLD))
def a_new_team_begins_with_a_later_release_that_inherits_it(fleet):
    _bad_release(fleet)
    fleet.spread(fleet.stacks, OLD, (42, 56), apply=48)
    fleet.spread(fleet.new_stacks("team-new", 1), LATER, (44, 56), apply=8, crash=6)


@story(("terraform", NEW_CORE, "crash", OLD_CORE))
def the_core_makes_a_provider_crash_and_new_teams_begin_with_a_later_release_of_that(fleet):
    fleet.past(20)
    fleet.spread(fleet.stacks[:6], NEW, (20, 40), apply=12, crash=48, core=NEW_CORE)
    fleet.spread(fleet.stacks[6:], NEW, (20, 28), apply=48)
    fleet.spread(fleet.stacks[6:], NEW, (28, 40), apply=8, crash=32, core=NEW_CORE)
    fleet.spread(fleet.new_stacks("team-new", 4), LATER, (32, 44), apply=8, crash=32, core=NEW_CORE)


@story(CRASHES)
def a_new_team_has_the_crash_for_one_day_on_the_release_that_fixed_it(fleet):
    _bad_release(fleet)
    fleet.spread(stacks := fleet.new_stacks("team-new", 4), LATER, (42, 56), apply=160)
    fleet.spread(stacks, LATER, (48, 49), crash=12)


@story(CRASHES)
def a_new_team_begins_with_a_later_release_and_has_a_crash_of_its_own(fleet):
    _bad_release(fleet)
    fleet.spread(fleet.stacks, OLD, (42, 56), apply=48)
    fleet.spread(fleet.new_stacks("team-new", 1), LATER, (44, 56), apply=8, old_crash=6)


@story(CRASHES, ("cloud", LATER, "crash", OLD))
def a_later_release_only_makes_it_rarer(fleet):
    _bad_release(fleet)
    fleet.spread(fleet.stacks, LATER, (42, 56), apply=42, crash=3)


@story(CRASHES, ("cloud", LATER, "error", OLD))
def a_later_release_fails_instead(fleet):
    _bad_release(fleet)
    fleet.spread(fleet.stacks, LATER, (42, 56), apply=30, error=18)


@story(FAILS, ("cloud", LATER, "error", OLD))
def a_later_release_only_rewords_it(fleet):
    fleet.past(10)
    fleet.spread(fleet.stacks, NEW, (10, 46), apply=420, old_error=180)
    fleet.spread(fleet.stacks, LATER, (46, 56), apply=84, reworded_error=30)


@story(CRASHES, ("cloud", LATER, "slowdown", OLD))
def a_later_release_is_slow_instead(fleet):
    _bad_release(fleet)
    fleet.spread(fleet.stacks, LATER, (42, 56), plan=48, apply=60, slower=3)


@story(("cloud", NEW, "slowdown", LATER))
def a_later_release_is_fast_again(fleet):
    fleet.past(30)
    fleet.spread(fleet.stacks, NEW, (30, 42), plan=72, slower=3)
    fleet.spread(fleet.stacks, LATER, (42, 56), plan=72, apply=24)


@story(("cloud", LATER, "crash", NEW))
def two_releases_spread_at_once_and_the_later_is_bad(fleet):
    fleet.past()
    fleet.spread(fleet.stacks[:6], NEW, (40, 56), apply=60)
    fleet.spread(fleet.stacks[6:], LATER, (40, 56), apply=30, crash=15)


@story(("cloud", "1.0.1", "crash", NEW))
def a_backport_is_bad(fleet):
    fleet.past(30)
    fleet.spread(fleet.stacks[:6], NEW, (30, 56), apply=90)
    fleet.spread(fleet.stacks[6:], "1.0.1", (45, 56), apply=24, crash=12)


@story(("cloud", LATER, "crash", NEW))
def a_fixed_crash_comes_back(fleet):
    fleet.spread(fleet.stacks, OLD, (0, 20), apply=72, crash=24)
    fleet.spread(fleet.stacks, NEW, (20, 40), apply=120)
    fleet.spread(fleet.stacks, LATER, (40, 56), apply=45, crash=15)


@story(("cloud", LATER, "crash", OLD))
def the_version_between_has_only_planned(fleet):
    fleet.past(35)
    fleet.spread(fleet.stacks, NEW, (35, 40), plan=48)
    fleet.spread(fleet.stacks, LATER, (40, 56), apply=30, crash=18)


@story(CRASHES)
def a_later_release_has_only_validated(fleet):
    fleet.past()
    fleet.spread(fleet.stacks[:4], NEW, (40, 43), plan_crash=12)
    fleet.spread(fleet.stacks[:4], LATER, (44, 45), validate=8)


@story(CRASHES)
def a_later_release_has_never_succeeded(fleet):
    fleet.past()
    fleet.spread(fleet.stacks[:4], NEW, (40, 43), plan_crash=12)
    fleet.retry(fleet.stacks[0], LATER, "plan_denied", 44, 4)


@story(CRASHES)
def a_later_release_has_run_only_where_the_bad_one_ran_well(fleet):
    fleet.past()
    fleet.spread(fleet.stacks[:3], NEW, (40, 43), crash=9)
    fleet.spread(fleet.stacks[3:8], NEW, (40, 43), apply=15)
    fleet.spread(fleet.stacks[3:8], LATER, (44, 56), apply=60)


@story(("cloud", LATER, "crash", OLD))
def the_version_between_has_changed_only_other_types(fleet):
    fleet.past()
    fleet.spread(fleet.stacks[8:], NEW, (40, 56), disk_apply=40)
    fleet.spread(fleet.stacks[:4], LATER, (50, 53), crash=8)


@story(("cloud", LATER, "crash", OLD))
def the_version_between_had_the_same_crash_once(fleet):
    fleet.past()
    fleet.spread(fleet.stacks[4:], NEW, (40, 56), apply=30)
    fleet.run(fleet.stacks[0], NEW, "crash", 42)
    fleet.spread(fleet.stacks[:4], OLD, (43, 50), apply=8)
    fleet.spread(fleet.stacks[:4], LATER, (50, 53), crash=8)


@story(("cloud", LATER, "error", OLD))
def the_version_between_has_a_new_crash_that_is_too_rare_to_blame(fleet):
    fleet.past(30)
    fleet.spread(fleet.stacks, NEW, (30, 42), plan=24, apply=48, crash=3)
    fleet.spread(fleet.stacks, LATER, (42, 56), plan=24, plan_error=24)


@story(CRASHES)
def other_stacks_are_on_the_next_major_version(fleet):
    fleet.spread(fleet.stacks[:8], OLD, (0, 40), apply=160)
    fleet.spread(fleet.stacks[8:], "2.3.0", (0, 56), apply=80)
    fleet.spread(fleet.stacks[:4], NEW, (40, 43), crash=8)


# Releases that are not to blame.


@story()
def an_outage_hits_plans_with_the_release_and_applies_with_the_old_version(fleet):
    fleet.past(50)
    fleet.spread(fleet.stacks[:8], NEW, (50, 50.3), plan_error=10)
    fleet.spread(fleet.stacks, OLD, (50, 50.3), plan_error_in_apply=6)
    fleet.spread(fleet.stacks, OLD, (50.4, 56), apply=40, plan=40)


@story()
def an_outage_on_a_stores_first_day_hits_the_upgraded_stack_first(fleet):
    fleet.spread(fleet.stacks, OLD, (54, 54.19), apply=300)
    fleet.retry(fleet.stacks[0], NEW, "error", 54.2, 3)
    for stack in fleet.stacks[1:7]:
        fleet.retry(stack, OLD, "error", 54.23, 3)
    fleet.spread(fleet.stacks, OLD, (54.4, 56), apply=40)


@story()
def a_broken_branch_upgrades_in_the_hope_of_a_fix(fleet):
    first = fleet.stacks[0]
    fleet.past(50)
    fleet.spread([first], OLD, (0, 50), plan=30)
    fleet.retry(first, OLD, "plan_crash", 51, 2)
    fleet.spread([first], OLD, (51.2, 51.9), plan=3)
    fleet.retry(first, NEW, "plan_crash", 52, 4)


@story()
def a_stack_breaks_weeks_after_it_upgraded(fleet):
    fleet.past(25)
    fleet.spread(fleet.stacks, NEW, (25, 54), apply=180)
    fleet.spread(fleet.stacks[:1], NEW, (54.5, 55.5), crash=6)


@story()
def a_stack_was_broken_before_it_upgraded(fleet):
    fleet.past(50)
    fleet.retry(fleet.stacks[0], OLD, "crash", 51, 3)
    fleet.retry(fleet.stacks[0], NEW, "crash", 52, 5)


@story()
def going_back_does_not_help(fleet):
    fleet.past(50)
    fleet.retry(fleet.stacks[0], NEW, "crash", 51, 3)
    fleet.retry(fleet.stacks[0], OLD, "crash", 52, 3)


@story()
def one_job_is_retried_fifty_times(fleet):
    fleet.past()
    fleet.spread(fleet.stacks, NEW, (40, 56), apply=150)
    fleet.retry(fleet.stacks[0], NEW, "crash", 54, 50)


@story()
def the_first_stack_fails_and_recovers_on_the_same_version(fleet):
    fleet.past(50)
    fleet.retry(fleet.stacks[0], NEW, "error", 50.5, 4)
    fleet.spread(fleet.stacks[:1], NEW, (51, 56), apply=10)


@story()
def the_first_stack_recovers_in_an_apply_that_changes_two_types(fleet):
    fleet.past(50)
    fleet.retry(fleet.stacks[0], NEW, "error", 50.5, 4)
    fleet.run(fleet.stacks[0], NEW, "wide_apply", 51)
    fleet.run(fleet.stacks[0], NEW, "disk_apply", 52)


@story()
def the_first_stack_recovers_in_an_apply_whose_log_names_no_resource(fleet):
    fleet.past(50)
    fleet.retry(fleet.stacks[0], NEW, "crash", 50.5, 4)
    fleet.run(fleet.stacks[0], NEW, "unnamed_apply", 51)


@story()
def the_first_stacks_own_credential_expires(fleet):
    fleet.past(55)
    fleet.retry(fleet.stacks[0], NEW, "denied", 55.5, 3)


@story()
def the_first_stacks_own_script_breaks(fleet):
    fleet.past(55)
    fleet.retry(fleet.stacks[0], NEW, "script_error", 55.5, 3)


@story()
def one_run_crashes(fleet):
    fleet.past(55)
    fleet.spread(fleet.stacks[:3], NEW, (55, 56), apply=2, crash=1)


@story()
def the_flaky_stacks_upgrade_first(fleet):
    fleet.spread(fleet.stacks[3:], OLD, (0, 56), apply=240)
    fleet.spread(fleet.stacks[:3], OLD, (0, 35), apply=42, old_crash=18)
    fleet.spread(fleet.stacks[:3], NEW, (35, 56), apply=42, old_crash=18)


@story()
def a_new_stack_starts_on_the_release_and_crashes(fleet):
    fleet.spread(fleet.stacks[1:], OLD, (0, 40), apply=180)
    fleet.spread(fleet.stacks[1:], NEW, (40, 56), apply=60)
    fleet.spread(fleet.stacks[:1], NEW, (50, 56), crash=8)


@story()
def a_faulty_stack_has_always_been_ahead(fleet):
    fleet.past(56)
    ahead = fleet.new_stacks("team-a", 1)
    fleet.spread(ahead, NEW, (0, 30), apply=8, crash=8)
    fleet.spread(ahead, LATER, (30, 56), apply=8, crash=8)


@story()
def a_slow_stack_has_always_been_ahead(fleet):
    fleet.past(56)
    fleet.spread(fleet.new_stacks("team-a", 1), NEW, (0, 56), apply=25, slower=10)


@story()
def a_faulty_stack_joins_on_a_newer_version(fleet):
    fleet.past(56)
    fleet.spread(fleet.new_stacks("team-a", 1), NEW, (40, 56), apply=6, crash=8)


@story()
def a_team_whose_stacks_crash_begins_to_send_logs(fleet):
    fleet.past()
    fleet.spread(fleet.stacks, NEW, (40, 56), apply=60)
    fleet.spread(fleet.new_stacks("team-z", 8), NEW, (50, 56), crash=16)


@story()
def the_release_merely_runs_more_applies(fleet):
    fleet.spread(fleet.stacks, OLD, (0, 35), plan=300, apply=45, old_crash=5)
    fleet.spread(fleet.stacks, NEW, (35, 56), plan=20, apply=135, old_crash=15)


@story()
def the_old_version_ran_applies_without_changes(fleet):
    fleet.spread(fleet.stacks, OLD, (0, 35), no_change=300, apply=45, old_crash=5)
    fleet.spread(fleet.stacks, NEW, (35, 56), apply=135, old_crash=15)


@story()
def an_outage_hits_both_versions(fleet):
    fleet.past(49)
    fleet.spread(fleet.stacks[:6], OLD, (50, 56), apply=24, crash=12)
    fleet.spread(fleet.stacks[6:], NEW, (50, 56), apply=36, crash=18)


@story()
def an_outage_hits_while_two_stacks_are_left_on_the_old_version(fleet):
    fleet.past(49)
    fleet.spread(fleet.stacks[:2], OLD, (50, 56), apply=8, error=4)
    fleet.spread(fleet.stacks[2:], NEW, (50, 56), apply=50, error=25)


@story()
def a_shared_credential_expires_after_everyone_upgraded(fleet):
    fleet.past(25)
    fleet.spread(fleet.stacks, NEW, (25, 56), apply=130)
    fleet.spread(fleet.stacks, NEW, (50.5, 50.7), denied=24)


@story()
def an_api_changes_for_good_after_everyone_upgraded(fleet):
    fleet.past(20)
    fleet.spread(fleet.stacks, NEW, (20, 45), apply=120)
    fleet.spread(fleet.stacks, NEW, (45, 56), apply=36, crash=18)


@story()
def an_outage_passes_on_the_day_after_the_upgrade(fleet):
    fleet.past(30)
    fleet.spread(fleet.stacks, NEW, (30, 56), apply=150)
    fleet.spread(fleet.stacks, NEW, (30.5, 30.7), denied=20)


@story()
def the_release_rewords_an_old_error(fleet):
    fleet.past(old_error=24)
    fleet.spread(fleet.stacks, NEW, (40, 56), apply=90, reworded_error=12)


@story()
def the_release_rewords_the_detail_of_an_old_error(fleet):
    fleet.past(request_timed_out=36)
    fleet.spread(fleet.stacks, NEW, (40, 56), apply=90, request_took_long=18)


@story()
def a_broken_stack_upgrades_and_its_logs_lose_the_detail(fleet):
    fleet.past(50)
    fleet.retry(fleet.stacks[0], OLD, "request_timed_out", 51, 3)
    fleet.retry(fleet.stacks[0], NEW, "request_failed", 52, 5)


@story()
def an_outage_hits_both_versions_and_only_the_release_logs_the_whole_detail(fleet):
    fleet.past(49)
    fleet.spread(fleet.stacks[:6], OLD, (50, 56), apply=24, request_cut=12)
    fleet.spread(fleet.stacks[6:], NEW, (50, 56), apply=36, request_timed_out=18)


@story()
def the_release_renames_a_function_that_crashes(fleet):
    fleet.past(old_crash=24)
    fleet.spread(fleet.stacks, NEW, (40, 56), apply=90, renamed_crash=12)


@story()
def an_api_changes_for_good_three_days_after_everyone_upgraded(fleet):
    fleet.past(40)
    fleet.spread(fleet.stacks, NEW, (40, 43), apply=36)
    fleet.spread(fleet.stacks, NEW, (43, 56), apply=60, error=30)


@story()
def stacks_upgrade_in_the_hope_of_ending_an_outage(fleet):
    fleet.past(50)
    fleet.spread(fleet.stacks, OLD, (50, 52), apply=12, crash=12)
    fleet.spread(fleet.stacks, NEW, (52, 56), apply=24, crash=24)


@story()
def one_stack_grows_as_all_upgrade(fleet):
    fleet.past()
    fleet.spread(fleet.stacks[1:], NEW, (40, 56), plan=88)
    fleet.spread(fleet.stacks[:1], NEW, (40, 56), plan=8, slower=3)


@story()
def a_known_crash_is_retried_on_the_release(fleet):
    fleet.past(old_crash=12)
    fleet.spread(fleet.stacks, NEW, (40, 56), apply=60)
    for stack in fleet.stacks[:3]:
        fleet.retry(stack, NEW, "old_crash", fleet.rng.uniform(42, 54), 6)


@story()
def the_release_is_better(fleet):
    fleet.past(old_crash=30)
    fleet.spread(fleet.stacks, NEW, (40, 56), apply=120, old_crash=2)


@story()
def only_the_largest_stacks_have_upgraded(fleet):
    for stack in fleet.stacks[:4]:
        fleet.seconds[stack] *= 10
    fleet.past(35)
    fleet.spread(fleet.stacks[4:], OLD, (35, 56), plan=50)
    fleet.spread(fleet.stacks[:4], NEW, (35, 56), plan=60)


@story()
def the_runners_slow_down_for_both_versions(fleet):
    fleet.past(45)
    fleet.spread(fleet.stacks[:6], OLD, (45, 56), plan=48, slower=3)
    fleet.spread(fleet.stacks[6:], NEW, (45, 56), plan=48, slower=3)


@story()
def the_runners_slow_down_weeks_after_the_upgrade(fleet):
    fleet.past(25)
    fleet.spread(fleet.stacks, NEW, (25, 42), plan=72)
    fleet.spread(fleet.stacks, NEW, (42, 56), plan=96, slower=3)


def weekly_releases(fleet, day, **after):
    """All stacks take each release at once. From `day` on, their runs are those of `after`."""
    for one in range(56):
        runs = {"apply": 4} if one < day else after
        fleet.spread(fleet.stacks, f"1.{one // 7}.0", (one, one + 1), **runs)


@story()
def the_runners_slow_down_between_two_weekly_releases(fleet):
    weekly_releases(fleet, 38, apply=4, slower=3)


@story()
def an_api_changes_for_good_between_two_weekly_releases(fleet):
    weekly_releases(fleet, 39, apply=2, error=2)


@story()
def the_runners_are_slow_for_six_days_after_everyone_upgraded(fleet):
    fleet.past(35)
    fleet.spread(fleet.stacks, NEW, (35, 41), plan=72, slower=3)
    fleet.spread(fleet.stacks, NEW, (41, 56), plan=48)


@story()
def stacks_grow_steadily(fleet):
    for day in range(0, 56, 2):
        fleet.spread(fleet.stacks, OLD if day < 30 else NEW, (day, day + 2), plan=12, slower=1.025**day)


# Several components in one run.


@story(("terraform", NEW_CORE, "crash", OLD_CORE))
def the_core_crashes_and_came_with_a_provider(fleet):
    fleet.past(45)
    fleet.spread(fleet.stacks[:8], NEW, (45, 56), apply=48, core_crash=12, core=NEW_CORE)


@story(CRASHES)
def a_provider_crashes_and_came_with_the_core(fleet):
    fleet.past(45)
    fleet.spread(fleet.stacks[:8], NEW, (45, 56), apply=48, crash=12, core=NEW_CORE)


@story(FAILS)
def a_provider_fails_and_came_with_the_core(fleet):
    fleet.past(45)
    fleet.spread(fleet.stacks[:8], NEW, (45, 56), apply=48, error=16, core=NEW_CORE)


@story(("terraform", NEW_CORE, "error", OLD_CORE))
def the_core_makes_an_unchanged_provider_fail(fleet):
    fleet.past(45)
    fleet.spread(fleet.stacks[8:], OLD, (45, 56), apply=24)
    fleet.spread(fleet.stacks[:8], OLD, (45, 56), apply=40, error=20, core=NEW_CORE)


@story(("terraform", NEW_CORE, "error", OLD_CORE))
def the_core_makes_a_provider_with_weekly_releases_fail(fleet):
    for number, stack in enumerate(fleet.stacks):
        for day in range(56):
            version, has_upgraded = f"1.{day // 7}.0", day >= 36 + number
            kind = "error" if has_upgraded and fleet.rng.random() < 0.7 else "apply"
            if fleet.rng.random() < 0.3:
                fleet.run(stack, version, kind, day + fleet.rng.random(), core=NEW_CORE if has_upgraded else OLD_CORE)


@story(FAILS)
def one_team_takes_the_core_too_and_is_alone_in_using_what_breaks(fleet):
    fleet.past()
    fleet.spread(fleet.stacks[:4], NEW, (40, 56), apply=12, error=20, core=NEW_CORE)
    fleet.spread(fleet.stacks[4:], NEW, (40, 56), disk_apply=64)


@story(("terraform", NEW_CORE, "slowdown", OLD_CORE))
def the_core_is_slow_and_some_stacks_took_a_provider_with_it(fleet):
    fleet.past()
    fleet.spread(fleet.stacks[:4], NEW, (40, 56), plan=32, slower=3, core=NEW_CORE)
    fleet.spread(fleet.stacks[4:8], OLD, (40, 56), plan=32, slower=3, core=NEW_CORE)
    fleet.spread(fleet.stacks[8:], NEW, (40, 56), plan=32)


@story(IS_SLOW)
def a_provider_is_slow_and_some_stacks_took_the_core_with_it(fleet):
    fleet.past()
    fleet.spread(fleet.stacks[:4], NEW, (40, 56), plan=32, slower=3, core=NEW_CORE)
    fleet.spread(fleet.stacks[4:8], NEW, (40, 56), plan=32, slower=3)
    fleet.spread(fleet.stacks[8:], OLD, (40, 56), plan=32, core=NEW_CORE)


@story(CRASHES)
def two_providers_are_upgraded_together_and_one_crashes(fleet):
    fleet.past(beside={"dns": OLD})
    fleet.spread(fleet.stacks, NEW, (40, 56), apply=48, crash=16, beside={"dns": NEW})


@story()
def an_outage_begins_in_two_stacks_that_have_just_upgraded(fleet):
    fleet.past(50)
    fleet.spread(fleet.stacks[2:], NEW, (50, 55), apply=60)
    fleet.spread(fleet.stacks[:2], NEW, (55, 55.1), error=2)


@story()
def an_old_crash_hits_two_upgraded_stacks_by_chance(fleet):
    fleet.past(50)
    fleet.spread(fleet.stacks[2:], OLD, (0, 50), old_crash=2)
    fleet.spread(fleet.stacks[:2], NEW, (50, 55), old_crash=2)


# Moves between Terraform and OpenTofu.


@story(("opentofu", "1.8.0", "crash", None))
def the_core_crashes_after_a_move(fleet):
    fleet.past(45)
    fleet.spread(fleet.stacks[:8], OLD, (45, 56), apply=48, core_crash=12, **TOFU)


@story(("terraform", OLD_CORE, "error", None))
def a_move_to_terraform_makes_an_unchanged_provider_fail(fleet):
    fleet.past(45, **TOFU)
    fleet.spread(fleet.stacks[8:], OLD, (45, 56), apply=24, **TOFU)
    fleet.spread(fleet.stacks[:8], OLD, (45, 56), apply=40, error=20)


@story(("opentofu", "1.8.0", "crash", None))
def the_first_stack_to_move_crashes_and_moves_back(fleet):
    fleet.past(54)
    fleet.retry(fleet.stacks[0], OLD, "crash", 54.2, 3, **TOFU)
    fleet.spread(fleet.stacks, OLD, (54.6, 56), apply=24)


@story(("opentofu", "1.8.0", "error", None))
def a_move_brings_an_error_and_most_stacks_took_a_provider_with_it(fleet):
    fleet.past()
    fleet.spread(fleet.stacks[:6], NEW, (40, 56), apply=24, error=24, **TOFU)
    fleet.spread(fleet.stacks[6:8], OLD, (46, 56), apply=8, error=8, **TOFU)
    fleet.spread(fleet.stacks[8:], NEW, (40, 56), apply=40)


@story(("opentofu", "1.8.0", "slowdown", None))
def a_move_is_slow_and_most_stacks_took_a_provider_with_it(fleet):
    fleet.past()
    fleet.spread(fleet.stacks[:8], NEW, (40, 56), plan=64, slower=3, **TOFU)
    fleet.spread(fleet.stacks[8:], NEW, (40, 56), plan=32)


@story(CRASHES)
def a_provider_crashes_and_came_with_a_move(fleet):
    fleet.past(45)
    fleet.spread(fleet.stacks[:8], NEW, (45, 56), apply=48, crash=12, **TOFU)


@story()
def a_move_ends_an_old_crash(fleet):
    fleet.past(core_crash=36)
    fleet.spread(fleet.stacks, OLD, (40, 56), apply=120, **TOFU)


@story()
def a_move_ends_an_old_crash_while_one_stack_moves_the_other_way(fleet):
    fleet.spread(fleet.stacks[1:], OLD, (0, 40), apply=180, core_crash=36)
    fleet.spread(fleet.stacks[1:], OLD, (40, 56), apply=120, **TOFU)
    fleet.spread(fleet.stacks[:1], OLD, (0, 40), apply=20, **TOFU)
    fleet.spread(fleet.stacks[:1], OLD, (40, 56), apply=10)


@story()
def an_outage_hits_both_tools_during_a_move(fleet):
    fleet.past(49)
    fleet.spread(fleet.stacks[:6], OLD, (50, 56), apply=24, core_crash=12)
    fleet.spread(fleet.stacks[6:], OLD, (50, 56), apply=36, core_crash=18, **TOFU)


@story(("opentofu", "1.9.0", "crash", "1.8.0"))
def a_release_of_the_new_tool_is_bad(fleet):
    fleet.past(30)
    fleet.spread(fleet.stacks[:8], OLD, (30, 45), apply=80, **TOFU)
    fleet.spread(fleet.stacks[:8], OLD, (45, 56), apply=48, core_crash=12, tool="opentofu", core="1.9.0")


def _nightly(fleet, stacks, first_day, kinds, **arguments):
    """A scheduled job on OpenTofu. Each night's run is of one of the kinds."""
    for stack in stacks:
        for day in range(first_day, 56):
            fleet.run(stack, OLD, fleet.rng.choice(kinds), day + 0.1, **TOFU, **arguments)


@story()
def a_drift_job_on_the_other_tool_always_fails(fleet):
    fleet.past(56)
    _nightly(fleet, fleet.stacks[:1], 40, ["plan_error"])


@story()
def a_drift_job_on_the_other_tool_began_three_nights_ago(fleet):
    fleet.past(56)
    _nightly(fleet, fleet.stacks, 53, ["plan_error"])


@story()
def a_drift_job_on_the_other_tool_is_slow(fleet):
    fleet.past(56)
    _nightly(fleet, fleet.stacks[:6], 30, ["plan"], slower=3)


@story()
def a_drift_job_on_the_other_tool_fails_in_stacks_of_which_one_falls_quiet(fleet):
    fleet.past(40)
    fleet.spread(fleet.stacks[1:], OLD, (40, 56), plan=44, apply=66)
    _nightly(fleet, fleet.stacks, 40, ["plan", "plan_crash"])


@story()
def a_drift_job_on_the_other_tool_fails_while_other_stacks_move_well(fleet):
    fleet.past(40)
    fleet.spread(fleet.stacks[:4], OLD, (40, 56), plan=24, apply=24)
    _nightly(fleet, fleet.stacks[:4], 40, ["plan", "plan_error"])
    fleet.spread(fleet.stacks[4:], OLD, (40, 56), plan=32, apply=48, **TOFU)


@story()
def a_scheduled_apply_on_the_other_tool_fails(fleet):
    fleet.past(56)
    _nightly(fleet, fleet.stacks[:3], 30, ["apply", "error"])


@story(("opentofu", "1.8.0", "crash", None))
def no_plan_succeeds_after_a_move(fleet):
    fleet.past(40)
    fleet.spread(fleet.stacks[4:], OLD, (40, 56), plan=24, apply=48)
    fleet.spread(fleet.stacks[:4], OLD, (40, 56), plan_crash=20, **TOFU)


@story(("opentofu", "1.8.0", "crash", None))
def the_first_stack_tries_to_move_and_every_plan_crashes(fleet):
    fleet.past(56)
    fleet.retry(fleet.stacks[0], OLD, "plan_crash", 54.2, 4, **TOFU)


@story(("opentofu", "1.8.0", "error", None))
def a_move_brings_an_error_and_the_drift_job_stays_behind(fleet):
    fleet.past(40)
    fleet.spread(fleet.stacks, OLD, (0, 56), plan=600)
    fleet.spread(fleet.stacks[:6], OLD, (40, 56), plan=18, apply=18, error=18, **TOFU)


@story(("opentofu", "1.8.0", "error", None))
def stacks_move_badly_to_the_tool_that_their_drift_job_always_had(fleet):
    _nightly(fleet, fleet.stacks, -1, ["plan"])
    fleet.past(40)
    fleet.spread(fleet.stacks[:6], OLD, (40, 56), apply=18, error=18, **TOFU)


@story()
def a_drift_job_on_the_other_tool_takes_the_newest_provider_and_fails(fleet):
    fleet.past(56)
    for day in range(40, 56):
        fleet.spread(fleet.stacks[:2], NEW, (day, day + HOUR), plan_error=2, **TOFU)


@story()
def an_outage_ends_unseen_since_a_token_expires(fleet):
    fleet.past(50)
    fleet.spread(fleet.stacks, NEW, (50, 51), apply=6)
    fleet.spread(fleet.stacks, NEW, (51, 51.3), request_failed=24)
    fleet.spread(fleet.stacks, NEW, (51.3, 56), denied=48)


@story()
def an_account_breaks_and_the_stack_that_goes_back_keeps_failing(fleet):
    fleet.past(50)
    fleet.spread(fleet.stacks[3:], OLD, (50, 56), apply=60)
    fleet.spread(fleet.stacks[:3], NEW, (51, 52), request_failed=9)
    fleet.spread(fleet.stacks[:1], OLD, (52, 56), request_failed=12)


@story()
def an_account_breaks_for_hours_and_recovers_on_both_versions(fleet):
    fleet.past(50)
    fleet.spread(fleet.stacks[3:], OLD, (50, 56), apply=120)
    fleet.spread(fleet.stacks[:3], NEW, (51, 51.3), request_failed=9)
    fleet.retry(fleet.stacks[0], OLD, "request_failed", 51.31, 2)
    fleet.spread(fleet.stacks[:1], OLD, (51.5, 56), apply=5)
    fleet.spread(fleet.stacks[1:3], NEW, (51.5, 56), apply=6)


# Releases that came together, and stacks without a past.


@story(("terraform", NEW_CORE, "crash", OLD_CORE), ("opentofu", "1.8.0", "crash", None))
def stacks_leave_a_crashing_terraform_for_a_crashing_opentofu(fleet):
    fleet.past(30)
    fleet.spread(fleet.stacks[:6], OLD, (30, 35), apply=24, core_crash=24, core=NEW_CORE)
    fleet.spread(fleet.stacks[:6], OLD, (35, 56), apply=90, core_crash=90, **TOFU)
    fleet.spread(fleet.stacks[6:], OLD, (30, 56), apply=120)


@story(("auth", "4.0.0", "error", "3.0.0"))
def one_provider_makes_another_fail(fleet):
    fleet.past(beside={"auth": "3.0.0"})
    fleet.spread(fleet.stacks[6:], OLD, (40, 56), apply=90, beside={"auth": "3.0.0"})
    fleet.spread(fleet.stacks[:6], OLD, (40, 46), apply=18, error=42, beside={"auth": "4.0.0"})
    fleet.spread(fleet.stacks[:6], OLD, (46, 56), apply=60, beside={"auth": "3.0.0"})


@story()
def an_outside_cause_begins_as_another_provider_is_upgraded(fleet):
    fleet.past(beside={"auth": "3.0.0"})
    fleet.spread(fleet.stacks, OLD, (40, 56), apply=90, error=90, beside={"auth": "4.0.0"})


@story(("terraform", NEW_CORE, "crash", OLD_CORE), ("opentofu", "1.8.0", "crash", None))
def stacks_move_from_a_terraform_that_crashes_only_elsewhere(fleet):
    fleet.spread(fleet.stacks[6:], OLD, (0, 30), apply=120)
    fleet.spread(fleet.stacks[6:], OLD, (30, 56), apply=60, core_crash=30, core=NEW_CORE)
    fleet.spread(fleet.stacks[:6], OLD, (30, 45), apply=150, core=NEW_CORE)
    fleet.spread(fleet.stacks[:6], OLD, (45, 56), apply=12, core_crash=60, **TOFU)


@story(("cloud", NEW, "crash", LATER))
def one_new_stack_keeps_crashing_on_the_fix(fleet):
    fleet.past()
    fleet.spread(fleet.stacks[:6], NEW, (40, 45), apply=30, crash=30)
    fleet.spread(fleet.stacks[:6], LATER, (45, 56), apply=60)
    fleet.spread(stacks := fleet.new_stacks("u", 6), LATER, (45, 55), apply=120)
    fleet.retry(stacks[0], LATER, "old_crash", 55.2, 12)


@story(CRASHES)
def the_next_release_has_another_crash_and_runs_only_in_new_stacks(fleet):
    fleet.past()
    fleet.spread(fleet.stacks[:6], NEW, (40, 45), apply=30, crash=30)
    for team in "uvw":
        fleet.spread(fleet.new_stacks(team, 1), LATER, (45, 56), apply=30, old_crash=30)


@story(("cloud", NEW, "crash", OLD))
def one_new_stack_has_the_old_crash_on_the_release_that_fixed_it(fleet):
    fleet.past()
    fleet.spread(fleet.stacks[:6], NEW, (40, 45), apply=6, crash=30)
    fleet.spread(fleet.stacks[:6], LATER, (45, 56), apply=90)
    fleet.spread(fleet.new_stacks("u", 1), LATER, (50, 56), apply=3, crash=6)


@story(CRASHES)
def the_next_release_has_run_well_only_in_stacks_that_were_never_hit(fleet):
    fleet.past()
    fleet.spread(fleet.stacks[:6], NEW, (40, 45), crash=18)
    fleet.spread(fleet.stacks[:6], OLD, (45, 56), apply=30)
    fleet.spread(fleet.new_stacks("previews", 6), LATER, (45, 56), apply=30)


@story(("cloud", NEW, "crash", LATER))
def the_stacks_that_were_hit_are_renamed_before_the_fix_comes(fleet):
    fleet.past(20)
    fleet.spread(fleet.stacks[:4], NEW, (20, 23), crash=16)
    fleet.spread(fleet.new_stacks("renamed", 4) + fleet.stacks[4:], LATER, (25, 56), apply=150)


@story(FAILS)
def the_next_release_has_another_error_and_runs_only_in_new_stacks(fleet):
    fleet.past()
    fleet.spread(fleet.stacks[:6], NEW, (40, 45), apply=12, error=30)
    for team in "uvw":
        fleet.spread(fleet.new_stacks(team, 1), LATER, (45, 56), apply=15, request_failed=30)


@story(("auth", "4.0.0", "error", "3.0.0"))
def one_provider_makes_another_fail_just_after_that_was_upgraded(fleet):
    fleet.past(beside={"auth": "3.0.0"})
    fleet.spread(fleet.stacks[6:], OLD, (40, 56), apply=90, beside={"auth": "3.0.0"})
    for day, stack in zip(range(40, 52, 2), fleet.stacks, strict=False):
        fleet.spread([stack], NEW, (day, day + 1), apply=2, beside={"auth": "3.0.0"})
        fleet.spread([stack], NEW, (day + 1, day + 3), error=4, beside={"auth": "4.0.0"})
        fleet.spread([stack], NEW, (day + 3, 56), apply=6, beside={"auth": "3.0.0"})


@story()
def an_outage_ends_as_the_stacks_that_were_hit_take_another_provider_back(fleet):
    fleet.past(50, beside={"auth": "3.0.0"})
    for day, stack in enumerate(fleet.stacks[:6]):
        fleet.retry(stack, OLD, "error", 50 + day / 10, 2, beside={"auth": "4.0.0"})
        fleet.spread([stack], OLD, (50.8, 56), apply=8, beside={"auth": "3.0.0"})
    fleet.spread(fleet.stacks[6:], OLD, (50.8, 56), apply=48, beside={"auth": "4.0.0"})


@story()
def the_plans_of_a_bot_lack_the_credentials_of_another_provider(fleet):
    fleet.past(54, beside={"auth": "3.0.0"})
    fleet.spread(fleet.stacks, OLD, (54, 54.3), plan_denied=12, beside={"auth": "4.0.0"})
    fleet.spread(fleet.stacks, OLD, (54.3, 56), plan=36, beside={"auth": "3.0.0"})


@story()
def a_bot_plans_the_release_in_all_stacks_at_once_and_they_slow_each_other_down(fleet):
    fleet.past(56)
    fleet.spread(fleet.stacks, NEW, (55.5, 55.5 + HOUR / 6), plan=12, slower=4)


@story()
def a_bot_plans_the_release_in_all_stacks_at_once_and_they_are_throttled(fleet):
    fleet.past(56)
    fleet.spread(fleet.stacks, NEW, (55.5, 55.5 + HOUR / 6), plan=4, plan_throttled=8)


@story(("cloud", NEW, "error", OLD))
def one_merge_upgrades_half_of_the_stacks_and_they_are_denied_for_good(fleet):
    fleet.past(50)
    fleet.spread(fleet.stacks[6:], OLD, (50.1, 56), plan=48)
    for day in range(50, 56):
        fleet.spread(fleet.stacks[:6], NEW, (day, day + HOUR / 6), plan_denied=6)


@story(CRASHES, ("cloud", LATER, "crash", OLD))
def the_stacks_work_around_a_crash_that_new_stacks_meet_on_the_next_release(fleet):
    fleet.past()
    fleet.spread(fleet.stacks[:6], NEW, (40, 45), apply=6, crash=30)
    fleet.spread(fleet.stacks[:6], LATER, (45, 56), apply=90)
    for team in "uvwx":
        fleet.spread(fleet.new_stacks(team, 1), LATER, (46, 56), apply=2, crash=6)


@story(("cloud", LATER, "crash", NEW))
def the_good_version_runs_mostly_in_new_stacks_that_lack_credentials(fleet):
    fleet.past(30)
    fleet.spread(fleet.stacks[:6], NEW, (30, 45), apply=48)
    for team in "uvw":
        fleet.spread(fleet.new_stacks(team, 1), NEW, (30, 56), apply=40, denied=20)
    fleet.spread(fleet.stacks[:6], LATER, (45, 56), apply=12, crash=30)


@story(("auth", "4.0.0", "error", "3.0.0"))
def one_provider_makes_another_fail_in_each_stack_of_the_first_wave(fleet):
    fleet.past(beside={"auth": "3.0.0"})
    for day, stack in enumerate(fleet.stacks[:6], 40):
        fleet.spread([stack], OLD, (day, day + 1), error=3, beside={"auth": "4.0.0"})
        fleet.spread([stack], OLD, (day + 1, 56), apply=20, beside={"auth": "3.0.0"})
    fleet.spread(fleet.stacks[6:], OLD, (48, 56), apply=48, beside={"auth": "4.0.0"})


@story(("auth", "4.0.0", "error", "3.0.0"))
def one_provider_hands_another_bad_credentials(fleet):
    fleet.past(beside={"auth": "3.0.0"})
    fleet.spread(fleet.stacks[6:], OLD, (40, 56), apply=90, beside={"auth": "3.0.0"})
    for day, stack in enumerate(fleet.stacks[:6], 40):
        fleet.spread([stack], OLD, (day, day + 1), denied=3, beside={"auth": "4.0.0"})
        fleet.spread([stack], OLD, (day + 1, 56), apply=20, beside={"auth": "3.0.0"})
