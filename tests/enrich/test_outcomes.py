"""How a run ended, and which errors it had, in the forms that consoles and CI tools give them."""

import json

import pytest

from tests.support import enrich, example, pick, query, tflogs
from tests.support import written as w
from tflogs.wire.protocol import Process

INIT = "Initializing the backend...\n\nTerraform has been successfully initialized!\n"
PLAN = "Terraform used the selected providers to generate\nPlan: 1 to add, 0 to change, 0 to destroy.\n"
CREATING = "acme_box.a: Creating...\n"
APPLIED = "Apply complete! Resources: 1 added, 0 changed, 0 destroyed.\n"
ERROR = w.box("No room", "Try later.", "acme_box.a")
APPLYING = w.begin() + w.walk() + w.started()


@pytest.mark.parametrize(
    ("log", "outcomes"),
    [
        (INIT, ["ok"]),
        (INIT + PLAN, ["ok"]),
        (INIT + ERROR, ["failed"]),
        (INIT + "acme_box.a: Refreshing state... [id=1]\n", ["incomplete"]),
        (INIT + PLAN + CREATING, ["incomplete"]),
        (PLAN + "Do you want to perform these actions?\n  Enter a value: ", ["incomplete"]),
        (PLAN + "Apply cancelled.\n", ["failed"]),
        (PLAN + "Operation failed: failed running terraform plan (exit 1)\n", ["failed"]),
        ('running "terraform plan -input=false" in "/a": exit status 1\n' + PLAN, ["failed"]),
        ("running 'sh -c' 'tofu apply' in '/a': signal: terminated\n" + CREATING, ["interrupted"]),
        (CREATING + "Error: Terraform exited with code 137.\n", ["crashed"]),
        (APPLYING + w.record('dag/walk: upstream of "root" errored, so skipping') + w.exited(), ["failed"]),
        (w.record("Adding temp file log sink: /tmp/a") + APPLYING + w.exited(), ["ok"]),
        (CREATING + "Error: The process '/opt/terraform' failed with exit code 137\n", ["crashed"]),
        (w.begin("version") + "Terraform v1.9.8\n", ["ok"]),
        # Several runs on one console
        (CREATING + APPLIED + "Destroy complete! Resources: 1 destroyed.\n", ["ok", "ok"]),
        (CREATING + ERROR + CREATING + APPLIED, ["failed", "ok"]),
        (INIT + PLAN + CREATING + APPLIED + INIT + PLAN + CREATING + ERROR, ["ok", "failed"]),
        (PLAN + "\nSaved the plan to: tfplan\n" + CREATING + ERROR, ["ok", "failed"]),
        (PLAN + PLAN + CREATING, ["ok", "incomplete"]),
        # One run, whose stderr came before some or all of its stdout
        (ERROR + INIT + PLAN + CREATING, ["failed"]),
        (PLAN + ERROR + CREATING, ["failed"]),
    ],
)
def test_outcome(log, outcomes):
    assert pick(enrich(log)["runs"], "outcome") == outcomes
    assert enrich(*log.splitlines(keepends=True)) == enrich(log)


@pytest.mark.parametrize(
    ("command", "refusal"),
    [
        ("workspace", '\nWorkspace "a" doesn\'t exist.\n\nYou can create this workspace with the "new" subcommand '),
        ("workspace", 'Workspace "a" already exists'),
        ("workspace", 'Workspace "a" is your active workspace.'),
        ("workspace", 'The workspace name "a/b" is not allowed. The name must contain only URL safe'),
        ("workspace", "The selected workspace is currently overridden using the TF_WORKSPACE"),
        ("force-unlock", "Failed to unlock state: LocalState not locked"),
        ("state", "No state file was found!"),
        ("state", "Failed to write state: cannot import state with serial 1 over newer state with serial 4"),
        ("state", 'Error reading source state "old": 2 problems:'),
        ("state", "Failed to load destination state: no route to host"),
        ("state", "Error saving the state: disk full"),
        ("state", "No instance found for the given address!"),
    ],
)
def test_a_refusal_without_an_error_fails_its_own_command_and_no_other(command, refusal):
    assert pick(enrich(f"{w.begin(command)}\x1b[31m{refusal}\x1b[0m\n")["runs"], "outcome") == ["failed"]
    assert pick(enrich(f"{INIT}{refusal}\n{PLAN}")["runs"], "outcome") == ["ok"]


# Without colours, as a failed `check` prints it.
WARNING = 'Warning: Check block assertion failed\n\n  on main.tf line 4, in check "a":\n\nUnwell.\n\nError: 503\n\n'
PLANNED = w.begin("plan") + w.walk("Plan") + w.started() + w.exited() + PLAN
LOCK_STAYS = "Error releasing the state lock"
READING = "data.acme_box.b: Reading...\n"


@pytest.mark.parametrize(
    ("log", "outcome", "errors"),
    [
        (APPLYING + w.exited() + WARNING + APPLIED, "ok", []),
        (APPLYING + w.exited() + WARNING * 2 + "Error: no answer\n\n" + APPLIED, "ok", []),
        (READING + PLAN + WARNING + READING + WARNING + APPLIED, "ok", []),
        (APPLYING + w.exited() + WARNING + WARNING.replace("503", "502") + APPLIED, "ok", []),
        (PLAN + WARNING + "Saved the plan to: tfplan\n", "ok", []),
        (WARNING + "Success! The configuration is valid, but there were some warnings\n", "ok", []),
        (PLANNED + WARNING, "ok", []),
        (PLAN + WARNING + "Do you want to perform these actions?\n", "incomplete", []),
        (PLAN + WARNING + CREATING + "Error: No room\n", "failed", ["No room"]),
        (PLAN + WARNING + "Saved the plan to: tfplan\n\nError: No room\n", "failed", ["No room"]),
        # Nothing shows that these are no errors.
        (APPLYING + w.exited() + WARNING, "failed", ["503"]),
        (PLANNED + w.record("Planning encountered errors, so plan is not applyable") + WARNING, "failed", ["503"]),
        (PLANNED + "Warning: Old\n\nError: No room\n\n  with acme_box.a,\n", "failed", ["No room"]),
        (PLANNED + "Warning: Old\n\nError: Error releasing the state lock\n", "failed", [LOCK_STAYS]),
    ],
)
def test_a_paragraph_of_a_warning_is_no_error_if_the_run_goes_on_or_succeeds(log, outcome, errors):
    tables = enrich(log)
    assert (pick(tables["runs"], "outcome"), pick(tables["errors"], "summary")) == ([outcome], errors)
    assert enrich(*log.splitlines(keepends=True)) == tables


VALID = "Success! The configuration is valid, but there were some warnings\n"


@pytest.mark.parametrize(
    ("before", "after", "outcomes"),
    [
        ("", INIT, ["failed"]),
        ("", PLAN + CREATING + APPLIED, ["failed"]),
        ("", CREATING + APPLIED, ["failed"]),
        ("", "No changes. Your infrastructure matches the configuration.\n" + APPLIED, ["failed"]),
        (PLAN, VALID, ["failed"]),
        (CREATING, VALID, ["failed"]),
        (CREATING, "acme_box.b: Creating...\n" + APPLIED, ["failed"]),
        (PLAN + CREATING, "acme_box.b: Creating...\n" + APPLIED, ["failed"]),
        (PLAN + CREATING, CREATING + APPLIED, ["failed", "ok"]),
    ],
)
def test_the_success_of_a_later_command_takes_back_no_error_after_a_warning(before, after, outcomes):
    tables = enrich(log := f"{before}Warning: Old\n\nError: Failed to save state\n\n{after}")
    assert (pick(tables["runs"], "outcome"), pick(tables["errors"], "summary")) == (outcomes, ["Failed to save state"])
    assert enrich(*log.splitlines(keepends=True)) == tables


@pytest.mark.parametrize(
    "error",
    [
        "No room\n\n  with acme_box.a,",
        "No room\n\nwith acme_box.a,",
        "No room\n\n  with acme_box.a (stack/box),\n",
        "acme_box.a: no room",
        "Plugin did not respond",
        LOCK_STAYS,
    ],
)
def test_an_error_after_a_warning_that_is_no_paragraph_of_it_ends_its_run(error):
    """The next attempt is a run of its own, as it is without the warning."""
    warned, plain = (
        pick(enrich(f"{READING}{PLAN}{warning}Error: {error}\n\n{READING}{APPLIED}")["runs"], "outcome")
        for warning in ("Warning: Old\n\n", "")
    )
    assert (warned, warned[1:]) == (plain, ["ok"])


@pytest.mark.parametrize(("code", "outcome", "errors"), [(0, "ok", 0), (2, "ok", 0), (1, "failed", 1)])
def test_the_exit_status_tells_a_paragraph_of_a_warning_from_an_error(code, outcome, errors):
    tables = enrich(w.begin("plan"), process=Process("terraform", "plan", exit_code=code), stderr=WARNING)
    assert (pick(tables["runs"], "outcome"), len(tables["errors"])) == ([outcome], errors)


def test_a_paragraph_of_a_warning_does_not_stand_for_the_end_of_a_cut_log():
    assert pick(enrich(APPLYING + WARNING + CREATING)["runs"], "uncounted_reason") == ["no_run_end"]


@pytest.mark.parametrize("erased", [0, 1, 2])
def test_the_other_runs_of_a_console_outlive_an_erased_one(tmp_path, erased):
    store, log = tmp_path / "store", tmp_path / "job.log"
    log.write_text(PLAN + CREATING + ERROR + PLAN + CREATING + APPLIED + PLAN + CREATING)
    tflogs("ingest", log, "--store", store)
    runs = query(store, "select run_id, first_line, outcome from runs order by first_line")
    tflogs("prune", "--erase-run", runs.pop(erased)["run_id"], "--store", store)
    tflogs("reprocess", "--store", store)
    assert query(store, "select run_id, first_line, outcome from runs order by first_line") == runs


def test_exit_status_0_is_ok_unless_it_is_a_scripts():
    log = APPLYING + w.record('vertex "acme_box.a" error: No room', "ERROR") + w.exited()
    assert pick(enrich(log, process=Process("terraform", exit_code=0))["runs"], "outcome") == ["ok"]
    assert pick(enrich(log, process=Process(exit_code=0))["runs"], "outcome") == ["failed"]


@pytest.mark.parametrize(
    ("end", "process", "expected"),
    [
        (w.exited(), Process(exit_code=1), ("ok", None, None)),
        (w.exited(), Process(exit_code=11), ("ok", None, None)),
        (w.exited(), Process(signal="SIGKILL"), ("ok", None, None)),
        (w.exited(), Process(exit_code=0), ("ok", 0, None)),
        (w.exited() + ERROR, Process(exit_code=0), ("failed", None, None)),
        (w.exited() + ERROR, Process(exit_code=1), ("failed", 1, None)),
        ("", Process(signal="SIGKILL"), ("incomplete", None, "no_run_end")),
        ("", Process(signal="SIGTERM"), ("interrupted", None, "no_run_end")),
    ],
)
def test_a_scripts_ending_is_not_taken_for_terraforms(end, process, expected):
    runs = enrich(APPLYING + end, process=process)["runs"]
    assert pick(runs, "outcome", "exit_code", "uncounted_reason") == [expected]


def test_a_provider_that_got_sigterm_is_counted_only_if_a_cancellation_would_have_shown():
    log = APPLYING + w.lost() + w.exited(error="signal: terminated")
    assert pick(enrich(log)["runs"], "uncounted_reason") == ["maybe_cancelled"]
    assert pick(enrich(log, process=Process("terraform", exit_code=1))["provider_runs"], "crashed", "counted") == [
        (1, True)
    ]


@pytest.mark.parametrize("end", [w.exited(), w.relayed(w.trace()) + w.lost() + w.exited(error="exit status 2")])
def test_a_command_without_a_last_record_is_counted_alike_whether_or_not_it_crashes(end):
    log = w.begin("test") + w.walk("Plan") + w.started() + end
    assert pick(enrich(log)["provider_runs"], "counted") == [False]
    assert pick(enrich(log + w.begin("version", at="01:00.000"))["provider_runs"], "counted") == [True]


@pytest.mark.parametrize(
    ("cause", "crashed"),
    [
        ("Unrecognized remote plugin message:\nFailed to read any lines from\nplugin's stdout", 1),
        ("plugin exited before we could connect", 1),
        ("timeout while waiting for plugin to start", 0),
    ],
)
def test_a_provider_that_is_killed_as_it_starts_has_crashed_unless_terraform_gave_up_on_it(cause, crashed):
    gives_up = w.record("provider: plugin failed to exit gracefully", "WARN")
    log = APPLYING + w.box("Failed to load plugin schemas", cause) + gives_up + w.exited(error="signal: killed")
    assert pick(enrich(log)["provider_runs"], "crashed", "counted") == [(crashed, True)]


def test_a_missing_approval_is_no_fault_of_the_network():
    assert pick(enrich(PLAN + w.box("error asking for approval: EOF"))["errors"], "error_class") == ["other"]


def test_a_provisioner_that_may_fail_does_not_fail_the_run():
    tolerated = w.record('Errors while provisioning a_b.c with "local-exec", but continuing as requested', "WARN")
    assert pick(enrich(APPLYING + tolerated + w.exited())["runs"], "outcome") == ["ok"]


def test_versions_that_log_no_error_still_tell_of_a_failed_change():
    errored = w.record("acme_box.a: apply errored, but we're indicating that via the Error pointer: No room")
    tables = enrich(w.begin(version="0.15.5") + w.walk() + w.started() + errored + w.exited())
    assert pick(tables["errors"], "summary", "resource") == [("No room", "acme_box.a")]


@pytest.mark.parametrize(
    ("code_page", "errors"),
    [
        *((name, "strict") for name in ("cp437", "cp850", "cp866", "latin-1")),
        ("cp1252", "replace"),
        ("ascii", "replace"),
    ],
)
def test_a_garbled_box_is_a_box(code_page, errors):
    log = APPLYING + ERROR + w.box("No key") + w.exited()
    garbled = log.encode().decode(code_page, errors)
    columns = ("summary", "detail", "resource")
    assert pick(enrich(garbled)["errors"], *columns) == pick(enrich(log)["errors"], *columns)


def test_an_error_that_powershell_has_wrapped():
    log = (
        "terraform : Error: making \nAt line:1 char:1\n+ terraform apply\n+ ~~~~~~\nbox: status \n403\n\n"
        "  with \nacme_box.a,\n\nError: making \nlid: status 409\n"
    )
    assert pick(enrich(CREATING + log)["errors"], "summary", "resource") == [
        ("making box: status 403", "acme_box.a"),
        ("making lid: status 409", None),
    ]


def test_the_resource_follows_a_summary_of_any_length():
    log = "Error: No room\n" + "more\n" * 9 + "\n  with acme_box.a (cdktf-name),\n  on a.tf line 3, in resource:\n"
    assert pick(enrich(log)["errors"], "resource", "locations") == [("acme_box.a", ["a.tf:3"])]


def test_a_repeated_error_keeps_each_place():
    log = "".join(w.box("Unsupported argument", f'  on {name}.tf line 7, in module "a":') for name in "ab")
    assert pick(enrich(log)["errors"], "locations") == [["a.tf:7", "b.tf:7"]]


def test_a_summary_with_unescaped_quotes_is_the_same_error():
    told = w.relayed('Response contains error diagnostic: diagnostic_summary="no "A" or "B"" tf_rpc=ReadResource')
    errors = enrich(told + w.record('vertex "acme_box.a" error: no "A" or "B"', "ERROR"))["errors"]
    assert pick(errors, "summary", "resource") == [('no "A" or "B"', "acme_box.a")]


@pytest.mark.parametrize(
    "log",
    [
        "* acme_box.a: No room\n",
        "acme_box.a: Still creatiError applying plan:\n\n1 error(s) occurred:\n\n* acme_box.a: 1 error(s) occurred:\n\n"
        "* No room\n",
        "Error loading modules: module root: 1 error(s) occurred:\n\n* acme_box.a: No room\n",
        "Error: No room \n  with acme_box.a,\n",
        "Error: No room\nwith acme_box.a\non main.tf line 1:\n",
    ],
)
def test_an_error_that_has_lost_its_frame_keeps_its_resource(log):
    [told] = json.loads(tflogs("explain", "-", "--format", "json", stdin=log).stdout)
    assert pick(told["errors"], "summary", "resource") == [("No room", "acme_box.a")]


def test_a_summary_goes_on_to_the_end_of_an_id_of_several_lines():
    def told_twice(address, reason):
        text = f'creating Box (Subscription: "1"\nGroup Name: "net"\nBox Name: "{address}"): {reason}'
        box = w.box(text.replace("\n", "\n│ "), address=address)
        return w.record(f'vertex "{address}" error: {text}', "ERROR") + box

    log = told_twice("acme_box.a", "no room") + told_twice("acme_box.b", "no room") + told_twice("acme_box.c", "denied")
    errors = enrich(log)["errors"]
    assert pick(errors, "resources") == [["acme_box.a", "acme_box.b"], ["acme_box.c"]]
    assert errors[1]["summary"].endswith('Box Name: "acme_box.c"): denied')


def test_an_error_belongs_to_the_provider_that_it_names():
    named = 'provider "provider[\\"registry.terraform.io/corp/acme-beta\\"]" produced an unexpected new value'
    error = w.box("Provider produced inconsistent result after apply", f"When applying changes to acme_box.a,\n{named}")
    both = APPLYING + w.started(42, name="acme-beta", version="2.0.0")
    assert pick(enrich(both + error)["errors"], "provider", "provider_version") == [("acme-beta", "2.0.0")]
    assert pick(enrich(error)["errors"], "provider", "provider_version") == [("acme-beta", None)]


def test_a_reply_that_is_no_json_is_not_blamed_on_the_configuration():
    [error] = enrich(w.box("reading Box: invalid character '<' looking for beginning of value"))["errors"]
    assert error["error_class"] == "other"


@pytest.mark.parametrize(
    ("end", "outcome", "kinds"),
    [
        ("Operation failed: failed running terraform apply (exit 137)", "crashed", ["killed"]),
        ("Operation failed: failed running terraform apply (exit 11)", "crashed", ["panic"]),
        ("Operation failed: failed running terraform plan (exit 2)", "failed", []),
        ("##[error]Terraform command 'apply' failed with exit code '11'.", "crashed", ["panic"]),
        ("##[error]Terraform command 'apply' failed with exit code '1'.", "failed", []),
        ("job.sh: line 4:   77 Killed      TF_LOG=DEBUG terraform -chdir=net apply", "crashed", ["killed"]),
        ("job.sh: line 4:   77 Killed: 9   terraform apply", "crashed", ["killed"]),
    ],
)
def test_how_a_wrapper_tells_of_terraforms_end(end, outcome, kinds):
    tables = enrich(f"{CREATING}{end}\n")
    assert (pick(tables["runs"], "outcome"), pick(tables["crashes"], "kind")) == ([outcome], kinds)


def test_an_apply_that_waits_for_the_lock_again_is_a_new_run():
    waiting = "Acquiring state lock. This may take a few moments...\n"
    log = waiting + w.box("Error acquiring the state lock") + waiting + CREATING + APPLIED
    assert pick(enrich(log)["runs"], "outcome") == ["failed", "ok"]


@pytest.mark.parametrize(
    ("log", "outcomes"),
    [
        (PLAN + "\nSaved the plan to: p\n" + w.box("Saved plan is stale"), ["ok", "failed"]),
        (CREATING + APPLIED + ERROR + ERROR, ["ok", "failed"]),
        (PLAN + "\nSaved the plan to: p\n" + w.box("Error releasing the state lock"), ["failed"]),
        (CREATING + APPLIED + f"\nOutputs:\n\nreport = <<EOT\n{ERROR}EOT\n", ["ok"]),
    ],
)
def test_an_error_after_a_runs_last_word_is_that_of_the_next_run(log, outcomes):
    assert pick(enrich(log)["runs"], "outcome") == outcomes


def test_an_apply_is_not_over_with_its_plugins_while_a_built_in_resource_is_at_work():
    node = 'vertex "terraform_data.script": '
    at_work = (
        APPLYING + w.record(node + "starting visit (*terraform.NodeApplyableResourceInstance)", "TRACE") + w.exited()
    )
    assert pick(enrich(at_work)["runs"], "outcome", "uncounted_reason") == [("incomplete", "no_run_end")]
    assert pick(enrich(at_work + w.record(node + "visit complete", "TRACE"))["runs"], "outcome") == ["ok"]


EARLIER_STEP = "Run npm ci\nError: cache not found\n\n"


@pytest.mark.parametrize(
    ("log", "outcome", "errors"),
    [
        (EARLIER_STEP + INIT + PLAN + CREATING + APPLIED, "ok", []),
        (EARLIER_STEP + INIT + PLAN + "\nSaved the plan to: p\n", "ok", []),
        # These may be Terraform's stderr, saved before its stdout.
        (EARLIER_STEP + INIT + PLAN, "failed", ["cache not found"]),
        (EARLIER_STEP + INIT + PLAN + CREATING, "failed", ["cache not found"]),
        (w.box("No room") + CREATING + APPLIED, "failed", ["No room"]),
        (
            "Error: Error releasing the state lock\n\n" + CREATING + APPLIED,
            "failed",
            ["Error releasing the state lock"],
        ),
        (EARLIER_STEP + CREATING + APPLIED + "\nError: Failed to save state\n", "failed", ["Failed to save state"]),
    ],
)
def test_another_programs_error_above_a_console_fails_no_run_that_succeeds(log, outcome, errors):
    tables = enrich(log)
    assert (pick(tables["runs"], "outcome"), pick(tables["errors"], "summary")) == ([outcome], errors)


def test_the_next_runs_plan_does_not_take_a_healthy_run_out_of_the_rates():
    """GNU parallel prints each job's stdout before its stderr."""
    log = PLAN.encode() + example("ok-random-3.6.3-1") + PLAN.encode() + example("crashed-random-3.7.2")
    assert pick(enrich(log)["runs"], "outcome", "uncounted_reason") == [("ok", None), ("crashed", None)]


def test_a_plan_that_a_pipe_has_held_back_is_the_last_runs_own():
    assert pick(enrich(w.begin() + w.walk() + PLAN + CREATING)["runs"], "outcome") == ["incomplete"]
