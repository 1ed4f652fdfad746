"""Each advisory is announced once at each step, and those who were told hear when it is withdrawn."""

import json
import re
import shlex
from datetime import timedelta
from itertools import chain, repeat
from unittest.mock import DEFAULT, Mock

import pytest

from harness.synthetic import Run
from tests.analysis.support import MONDAY, put, runs_of
from tests.notify.support import subjects
from tests.support import ROOT, query, rows, tflogs
from tflogs.notify.alerts import Alert, AlertFinding, Kind, messages
from tflogs.notify.channels import DeliveryError, Webhook
from tflogs.notify.notices import decide
from tflogs.notify.state import DEFAULT_CHANNELS, NotifyState, SharedState
from tflogs.store.delta import DeltaStore
from tflogs.store.state import StateDocument
from tflogs.text.links import Links

TEAMS = "abcdef"
BOX = {"dns_record.www": 1}
PROD_OF_A = {"repository": "acme/a", "stack": "prod"}


def applies(chat, teams, version, count, minutes=5, **fields):
    """Each team applies so often, in turn, from now on."""
    runs = []
    for number in range(count):
        for team in teams:
            chat.now += timedelta(minutes=minutes)
            labels = {"repository": f"acme/{team}", "stack": "prod", "job_url": f"https://ci.example/{team}/{number}"}
            runs.append(Run(chat.now, {"dns": version}, labels=labels, **{"resources": BOX, **fields}))
    put(chat.store, runs)


@pytest.fixture
def fleet(chat):
    """Six teams that are well on 1.0.0. The crash is a known one, so that only advisories are news."""
    chat.now = MONDAY
    put(chat.store, [Run(MONDAY, {"dns": "0.1.0"}, "create")])
    applies(chat, TEAMS, "1.0.0", 30)
    chat.after()
    return chat


def test_an_advisory_is_told_when_early_and_when_confirmed(fleet):
    fleet.route("hit", repository="acme/a")
    fleet.route("exposed", repository="acme/f")
    fleet.route("other", repository="other/*")
    applies(fleet, "a", "1.1.0", 3, crash="create")
    [post] = fleet.alerts()
    assert post.startswith("tflogs: 1 early advisory\n• Early advisory: corp/dns 1.1.0 crashes when it changes dns_rec")
    for part in ("Pin corp/dns to 1.0.0.", "Message: panic in create", "Hit: acme/a prod", "https://ci.example/a/2"):
        assert part in post
    assert fleet.heard() == {room: ["tflogs: 1 early advisory"] for room in ("hit", "exposed")}
    applies(fleet, "a", "1.1.0", 1, crash="create")
    assert fleet.alerts() == []
    applies(fleet, "bcd", "1.1.0", 4, minutes=120, crash="create")
    assert subjects(fleet.alerts()) == ["tflogs: 1 confirmed advisory"]
    applies(fleet, "ef", "1.1.0", 3, crash="create")
    assert fleet.alerts() == []
    assert fleet.heard() == {room: ["tflogs: 1 confirmed advisory"] for room in ("hit", "exposed")}


@pytest.mark.parametrize(
    ("fault", "words"),
    [({"error": "Invalid zone"}, ["1.1.0 fails when", "Message: Invalid zone"]), ({"seconds": 400}, ["is slower"])],
)
def test_errors_and_slowdowns_are_told_too(fleet, fault, words):
    applies(fleet, "abcd", "1.1.0", 6, minutes=120, **fault)
    [post] = fleet.alerts()
    assert post.startswith("tflogs: 1 confirmed advisory\n")
    assert [part for part in (*words, "Pin corp/dns to 1.0.0.") if part not in post] == []


def test_when_the_old_version_fails_too_the_advisory_gives_way_to_an_incident(fleet):
    fleet.route("first", repository="acme/a")
    applies(fleet, "a", "1.1.0", 3, error="Service unavailable")
    assert subjects(fleet.alerts()) == ["tflogs: 1 early advisory"]
    fleet.route("late", repository="other/*")
    applies(fleet, "bcdef", "1.0.0", 3, error="Service unavailable")
    applies(fleet, "a", "1.0.0", 2, error="Service unavailable")
    [post] = fleet.alerts()
    assert post.startswith("tflogs: 1 withdrawal and 1 outside incident\n• Withdrawn: corp/dns 1.1.0 fails when")
    assert "a pin will not help" in post
    assert "Pin " not in post
    assert fleet.heard() == {"first": ["tflogs: 1 early advisory", subjects([post])[0]]}
    applies(fleet, TEAMS, "1.0.0", 2, error="Service unavailable")
    assert fleet.alerts() == []
    assert "unavailable" not in repr(SharedState(DeltaStore(fleet.store)).read())
    applies(fleet, TEAMS, "1.0.0", 40)
    assert fleet.alerts() == []
    applies(fleet, TEAMS, "1.0.0", 4, error="Service unavailable")
    assert subjects(fleet.alerts()) == ["tflogs: 1 outside incident"]


def test_with_a_public_url_each_alert_and_the_report_link_to_their_pages(fleet):
    def pages(posts):
        return re.findall(r"(?:Page|Full report): https://tflogs.example(/\S+)$", "\n".join(posts), re.M)

    links = Links.of("https://tflogs.example")
    applies(fleet, "a", "1.1.0", 3, crash="newBug")
    assert pages(fleet.alerts(links=links)) == ["/providers/corp/dns#v1.1.0", "/crashes/v1:dns:index:newBug"]
    applies(fleet, "bcdef", "1.0.0", 3, crash="newBug")
    applies(fleet, "a", "1.0.0", 2, crash="newBug")
    [post] = fleet.alerts(links=links)
    assert subjects([post]) == ["tflogs: 1 withdrawal and 1 outside incident"]
    assert pages([post]) == ["/providers/corp/dns#v1.1.0", "/crashes/v1:dns:index:newBug"]
    report = pages(posts := fleet.after(timedelta(weeks=1), links=links))
    assert "outside cause of the crashes of corp/dns." in posts[0]
    assert (report[0], report[-1]) == ("/crashes/v1:dns:index:newBug", "/reports/2026-W10")


def test_each_suggested_command_works_as_it_is(fleet):
    applies(fleet, "a", "1.1.0", 6, crash="newBug")
    fleet.crash("another")
    commands = re.findall(r"tflogs (explain .*)", "\n".join(fleet.after(timedelta(weeks=1))))
    assert len(commands) == 7  # three in the alert, and four in the report
    for command in commands:
        assert "panic in" in tflogs(*shlex.split(command)).stdout


def test_a_slow_clock_does_not_make_an_advisory_history(fleet):
    then = fleet.now
    fleet.after(timedelta(days=3))
    now, fleet.now = fleet.now, then
    applies(fleet, "a", "1.1.0", 3, crash="create")
    fleet.now = now
    assert subjects(fleet.alerts()) == ["tflogs: 1 early advisory"]


def test_a_team_without_stack_labels_is_found_by_its_runs(chat):
    chat.route("hit", runner="linux-1")
    chat.route("well", runner="linux-2")
    put(chat.store, runs_of("2.9.0", 200, keys=()))
    chat.after()
    runs = runs_of("2.10.0", 100, ["newBug"] * 40, keys=(), start=chat.now, hours=200)
    for run in runs:
        run.labels = {"runner": "linux-1" if run.crash else "linux-2"}
    put(chat.store, runs)
    [post] = chat.alerts(timedelta(hours=200))
    assert "advisory" in subjects([post])[0]
    assert chat.heard() == {"hit": subjects([post])}


def test_an_upgrade_repeats_nothing_and_sends_what_was_waiting(chat):
    """The state is what release 0.1 stored for these runs, while its webhook was down."""
    put(chat.store, runs_of("2.9.0", 200))
    put(chat.store, runs_of("2.10.0", 100, ["newBug"] * 20, start=chat.now + timedelta(minutes=1), hours=10))
    stored = json.loads((ROOT / "tests/stores/schedule-format-1.json").read_text())
    stored["outbox"][0]["channel"] = Webhook(f"{chat.url}/s3cret").name
    StateDocument(DeltaStore(chat.store), "schedule", NotifyState).update(lambda _: stored)
    assert [row["confidence"] for row in rows("advisories", "--store", chat.store)] == ["confirmed"]
    assert subjects(chat.after(timedelta(hours=12))) == ["tflogs: 1 provider regression and 1 new crash"]
    put(chat.store, runs_of("2.10.0", 10, ["newBug"] * 5, start=chat.now, hours=1))
    assert chat.after(timedelta(hours=1)) == []
    state = SharedState(DeltaStore(chat.store)).read()
    assert [delivery.channels for delivery in decide(state.notices, [], chat.now)[1]] == [{DEFAULT_CHANNELS}]


def finding(kind=Kind.EARLY, key="corp/dns@1.1.0 crash", routed_to=(), **more):
    return AlertFinding(kind=kind, key=key, lines=[key], routed_to=frozenset(routed_to), title=key, **more)


def told(*checks):
    """For each check, the kind of each alert and who gets it."""
    notices, result = {}, []
    for findings in checks:
        notices, deliveries = decide(notices, findings, MONDAY)
        result.append([(one.alert.kind, *sorted(one.channels - {DEFAULT_CHANNELS})) for one in deliveries])
    return result


def test_wavering_confidence_is_told_once_and_a_return_after_a_withdrawal_again():
    early, confirmed = [finding(routed_to="a")], [finding(Kind.CONFIRMED, routed_to="b")]
    assert told(early, confirmed, early, confirmed, [], [], [finding(is_history=True)]) == [
        [(Kind.EARLY, "a")],
        [(Kind.CONFIRMED, "a", "b")],
        [],
        [],
        [(Kind.WITHDRAWN, "a", "b")],
        [],
        [(Kind.EARLY, "a", "b")],
    ]


def test_an_incident_that_goes_on_is_told_once_and_a_later_one_of_the_same_fault_again():
    def incident(first, last):
        return [finding(Kind.INCIDENT, hits=(MONDAY + timedelta(hours=first), MONDAY + timedelta(hours=last)))]

    assert told(incident(0, 1), incident(0, 3), incident(30, 31)) == [[(Kind.INCIDENT,)], [], [(Kind.INCIDENT,)]]


@pytest.mark.parametrize("silence", ["is_muted", "is_history"])
def test_what_nobody_was_told_is_not_withdrawn(silence):
    assert told([finding(routed_to="a", **{silence: True})], [finding(routed_to="a")], []) == [[], [], []]


def test_an_advisory_whose_namespace_shows_later_is_the_same_and_a_namesakes_is_not():
    plain, bpg, telmate = (finding(key=f"{space}proxmox@1.0.0 crash") for space in ("", "bpg/", "telmate/"))
    assert told([plain], [bpg], [bpg, telmate]) == [[(Kind.EARLY,)], [], [(Kind.EARLY,)]]


def test_a_withdrawal_does_not_call_off_the_pin_of_another_advisory():
    crash, error = finding(), finding(key="corp/dns@1.1.0 error")
    notices, _ = decide({}, [crash, error], MONDAY)
    notices, [first] = decide(notices, [error], MONDAY)
    _, [second] = decide(notices, [], MONDAY)
    assert "Keep a pin" in first.alert.lines[1]
    assert "can go" in second.alert.lines[1]


@pytest.mark.parametrize(("other", "said"), [("1.10.0", "Pin it to 1.1.0."), ("1.0.9", "can go")])
def test_a_withdrawal_keeps_the_pin_for_a_later_bad_release(other, said):
    standing = finding(key=f"corp/dns@{other} crash", advice="Pin it to 1.1.0.")
    notices, _ = decide({}, [finding(), standing], MONDAY)
    _, [delivery] = decide(notices, [standing], MONDAY)
    assert said in delivery.alert.lines[-1]


def test_those_who_were_advised_a_version_hear_once_that_it_is_bad_too(fleet):
    fleet.route("first", repository="acme/a")
    applies(fleet, "ac", "1.1.0", 6)
    applies(fleet, "a", "1.2.0", 3, crash="create")
    assert "Pin corp/dns to 1.1.0." in fleet.alerts()[0]
    applies(fleet, "a", "1.2.0", 1, crash="create")
    applies(fleet, "de", "1.1.0", 4, error="Invalid zone")
    [post] = fleet.alerts()
    assert "1.1.0, which was advised, now has an advisory of its own.\n    Pin corp/dns to 1.0.0." in post
    applies(fleet, "b", "1.0.0", 1)
    assert fleet.alerts() == []
    assert fleet.heard() == {"first": ["tflogs: 1 early advisory", "tflogs: 1 changed pin"]}


def test_the_weekly_report_repeats_no_pin_that_has_gone_bad_since(fleet):
    applies(fleet, "ac", "1.1.0", 6)
    applies(fleet, "a", "1.2.0", 3, crash="create")
    fleet.now = MONDAY + timedelta(weeks=1)
    applies(fleet, "de", "1.1.0", 4, error="Invalid zone")
    _alert, report = fleet.after(timedelta(hours=8))
    assert "The advice has changed since the week's end." in report
    assert set(re.findall(r"Pin corp/dns to (\S+)\.", report)) == {"1.0.0"}


def test_a_route_gets_the_stacks_that_are_on_the_release_and_not_those_that_it_had_long_ago(fleet):
    put(fleet.store, [Run(MONDAY - timedelta(days=60), {"dns": "1.0.0"}, labels=PROD_OF_A | {"runner": "old"})])
    put(fleet.store, [Run(MONDAY + timedelta(days=36_500), {"dns": "1.0.0"}, labels=PROD_OF_A | {"runner": "ahead"})])
    fleet.route("hit", job_url="https://ci.example/a/0")
    fleet.route("former", runner="old")
    fleet.route("upgraded", repository="acme/b")
    applies(fleet, "b", "1.1.0", 1, changed=False, resources={})
    applies(fleet, "a", "1.1.0", 3, crash="create")
    assert "Also on this release: acme/b prod\n" in fleet.alerts()[0]
    assert fleet.heard() == {room: ["tflogs: 1 early advisory"] for room in ("hit", "upgraded")}


def test_a_muted_error_does_not_hide_a_further_one(fleet):
    known = "a" * 16
    applies(fleet, "abcd", "1.1.0", 6, minutes=120, error=known)
    assert fleet.alerts(muted=(known,)) == []
    applies(fleet, "e", "1.1.0", 3, error="Zone was deleted")
    [post] = fleet.alerts(muted=(known,))
    assert subjects([post]) == ["tflogs: 1 early advisory"]
    assert "Message: Zone was deleted\n    Fingerprint: Zone was deleted\n    Hit: acme/e prod\n" in post
    applies(fleet, "f", "1.0.0", 1)
    assert fleet.alerts(muted=(known,)) == []


def test_an_advisory_that_returns_muted_is_not_withdrawn_again():
    assert told([finding()], [], [finding(is_muted=True)], []) == [[(Kind.EARLY,)], [(Kind.WITHDRAWN,)], [], []]


@pytest.mark.parametrize("erased", [slice(None), slice(1)], ids=["all", "the first"])
def test_erasing_the_runs_of_an_advisory_does_not_call_its_pin_off(fleet, erased):
    applies(fleet, "ab", "1.1.0", 1, error="Invalid zone")
    assert subjects(fleet.alerts()) == ["tflogs: 1 early advisory"]
    hit = query(fleet.store, "select run_id from errors order by seen_at")
    tflogs("prune", "--store", fleet.store, *(f"--erase-run={row['run_id']}" for row in hit[erased]))
    [post] = fleet.alerts()
    assert "That does not clear the release, so keep a pin." in post


def test_a_flood_is_split_and_names_every_advisory():
    alerts = [Alert(kind, [f"{kind.name} {n}.", "x" * 900]) for kind in (Kind.CRASH, Kind.EARLY) for n in range(25)]
    texts = ["\n".join([subject, *lines]) for subject, lines, _advisories in messages(alerts, " --store s")]
    assert max(map(len, texts)) < 12_000
    assert all(f"EARLY {n}." in "".join(texts) for n in range(25))
    assert ("".join(texts).count("CRASH"), texts[-1].splitlines()[-1]) == (
        10,
        "• And 15 more; see tflogs crashes --store s",
    )


def incident_at(hour, **more):
    return finding(Kind.INCIDENT, hits=(MONDAY + timedelta(hours=hour), MONDAY + timedelta(hours=hour + 1)), **more)


def test_two_incidents_of_one_fault_between_checks_are_each_told_once():
    both = [incident_at(0, routed_to="a"), incident_at(5, routed_to="b")]
    notices, deliveries = decide({}, both, MONDAY)
    assert [one.channels - {DEFAULT_CHANNELS} for one in deliveries] == [{"a"}, {"b"}]
    assert decide(notices, both, MONDAY)[1] == []


def test_an_old_incident_is_no_news_and_keeps_no_later_one_standing():
    old, routed = incident_at(-900, is_history=True), incident_at(-900, is_history=True, routed_to="a")
    checks = told([old], [routed], [incident_at(0)], [routed], [routed])
    assert checks == [[], [], [(Kind.INCIDENT,)], [(Kind.WITHDRAWN,)], []]


def clear_the_release(fleet):
    applies(fleet, "bcdef", "1.0.0", 3, error="Boom")
    applies(fleet, "a", "1.0.0", 2, error="Boom")


def test_an_advisory_that_its_withdrawal_has_overtaken_is_not_sent(fleet):
    channel, failures = Webhook(fleet.url), [DeliveryError("the server answered 503")] * 2
    channel.send = Mock(wraps=channel.send, side_effect=chain(failures, repeat(DEFAULT)))
    applies(fleet, "a", "1.1.0", 3, error="Boom")
    fleet.after(channels=[channel])
    clear_the_release(fleet)
    posts = [post for _ in range(4) for post in fleet.alerts(channels=[channel])]
    assert ["Withdrawn" in post for post in posts] == [True]


def test_a_channel_that_has_heard_a_withdrawal_does_not_inherit_its_advisory(fleet):
    dead, new = Webhook(f"{fleet.url}/dead"), Webhook(fleet.url)
    dead.send = Mock(side_effect=DeliveryError("the server answered 404"))
    applies(fleet, "a", "1.1.0", 3, error="Boom")
    fleet.after(channels=[dead])
    clear_the_release(fleet)
    assert ["Withdrawn" in post for post in fleet.alerts(channels=[dead, new])] == [True]
    assert fleet.alerts(channels=[new]) == []


def test_a_withdrawal_that_waits_goes_to_its_routes_new_target(fleet):
    fleet.route("old", repository="acme/a")
    applies(fleet, "a", "1.1.0", 3, error="Boom")
    fleet.after()
    fleet.heard()
    clear_the_release(fleet)
    fleet.status = 410
    fleet.after()
    fleet.status, fleet.routes = 200, []
    fleet.route("new", repository="acme/a")
    fleet.route("stranger", repository="other/*")
    fleet.after()
    heard = fleet.heard()
    assert (list(heard), "withdrawal" in heard["new"][0]) == (["new"], True)


def test_a_pin_that_only_the_weekly_report_gave_is_withdrawn(chat):
    chat.now = MONDAY + timedelta(days=4)
    applies(chat, TEAMS, "1.0.0", 30, minutes=20)
    applies(chat, "a", "1.1.0", 3, error="Boom")
    chat.now = MONDAY + timedelta(days=7, hours=8)
    [report] = chat.after()
    assert "Pin corp/dns to 1.0.0" in report
    clear_the_release(chat)
    assert "Withdrawn: corp/dns 1.1.0" in chat.alerts()[0]


def test_a_report_that_a_withdrawal_has_overtaken_loses_its_pin(fleet):
    applies(fleet, "a", "1.1.0", 3, error="Boom")
    fleet.after()
    channel, failures = Webhook(fleet.url), [DeliveryError("the server answered 503")] * 2
    channel.send = Mock(wraps=channel.send, side_effect=chain(failures, repeat(DEFAULT)))
    fleet.now = MONDAY + timedelta(days=7, hours=8)
    fleet.after(channels=[channel])
    clear_the_release(fleet)
    withdrawal, report = [post for _ in range(4) for post in fleet.after(channels=[channel])]
    assert ("Withdrawn" in withdrawal, "Full report" in report, "Pin corp/dns" in report) == (True, True, False)
