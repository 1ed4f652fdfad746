"""Which processes died, and what is said of them."""

import pytest

from tests.support import EXAMPLE_NAMES, enrich, example, pick
from tests.support import written as w

APPLYING = w.begin() + w.walk() + w.started()
BANNER = "!" * 27 + " TERRAFORM CRASH " + "!" * 28 + "\n"
CORE = "github.com/hashicorp/terraform/internal"
SDK = "github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema.(*Resource).create"
INTERRUPT = "terraform: Stop called, initiating interrupt sequence"


@pytest.mark.parametrize("name", EXAMPLE_NAMES)
def test_recorded_runs_end_as_they_were_made_to(name):
    tables = enrich(example(name))
    assert set(pick(tables["runs"], "outcome")) == {name.partition("-")[0]}
    assert len(tables["crashes"]) == name.startswith("crashed")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("random-3.7.2", ("provider", "panic", "3.7.2", "apply", "random_id.suffix", "(*idResource).Create", 136)),
        ("random-3.7.2-json", ("provider", "panic", "3.7.2", "apply", "random_id.suffix", "(*idResource).Create", 136)),
        ("random-3.7.2-no-log", ("provider", "panic", "3.7.2", None, "random_id.suffix", "(*idResource).Create", 136)),
        ("terraform-0.12", ("provider", "panic", "2.3.0", "apply", "random_id.suffix", "CreateID", 74)),
        ("provider-killed", ("provider", "killed", "2.5.3", "apply", "local_file.out", None, None)),
        ("core", ("core", "panic", None, "validate", "data.terraform_remote_state.shared", "getBackend", 184)),
    ],
)
def test_recorded_crash(name, expected):
    crashes = enrich(example(f"crashed-{name}"))["crashes"]
    assert pick(crashes, "component", "kind", "provider_version", "phase", "resource", "function", "line") == [expected]


NOT_CRASHES = {
    "slow to exit": w.record("provider: plugin failed to exit gracefully", "WARN") + w.exited(error="signal: killed"),
    "cancelled, notice first": w.record(INTERRUPT, "WARN") + w.exited(error="signal: terminated") + w.lost(),
    "cancelled, notice last": w.exited(error="signal: terminated") + w.lost() + w.record(INTERRUPT, at="00:00.050"),
    "a script's panic, relayed": w.relayed(w.trace()) + w.exited(),
    "a panic in a heredoc": "Outputs:\n\nbody = <<EOT\n"
    + BANNER
    + w.trace(f"{CORE}/a.b")
    + "Error: x\nEOT\n"
    + w.exited(),
    "a panic in a box": w.box("Script failed", w.trace()) + w.exited(),
    "a panic in an error without colour": "Error: local-exec failed\n\nOutput: \n"
    + w.trace(f"{CORE}/a.b")
    + w.exited(),
    "a nested Terraform": "".join(
        f"null_resource.a (local-exec): {line}\n" for line in (w.begin() + w.exited(9, "exit status 2")).splitlines()
    )
    + w.exited(),
    "a quoted record": w.record(f'output="{w.exited(9, "exit status 2")[:-1].replace(chr(34), "")}"') + w.exited(),
    "a provider that echoes the core": w.relayed('vertex "a_b.c" error: Plugin did not respond') + w.exited(),
    "a report of a crash after a clean exit": w.relayed("fatal error: no such branch")
    + w.exited()
    + w.box("Cannot clone")
    + "Stack trace from the terraform-provider-acme_v1.2.3_x5 plugin:\n\nfatal error: no such branch\n",
    "the provider's own gRPC connection": w.record(
        'vertex "acme_box.a" error: rpc error: code = Unavailable desc = transport is closing', "ERROR"
    )
    + w.exited(),
    "a plugin that never answered": w.exited(error="signal: killed") + w.box("Failed to load plugin schemas"),
}


@pytest.mark.parametrize("case", NOT_CRASHES)
def test_not_a_crash(case):
    tables = enrich(APPLYING + NOT_CRASHES[case])
    assert tables["crashes"] == []
    assert pick(tables["provider_runs"], "provider", "crashed", "counted") == [("acme", 0, True)]
    assert "crash" not in pick(tables["errors"], "error_class")


def test_a_kill_long_before_an_interrupt_is_a_crash():
    log = APPLYING + w.exited(error="signal: killed") + w.lost() + w.record(INTERRUPT, at="09:00.000")
    assert pick(enrich(log)["crashes"], "kind", "signature") == [("killed", "v1:acme:signal-killed")]


def test_a_crash_belongs_to_the_process_that_died():
    others = w.started(42) + w.started(43, name="other")
    death = w.relayed(w.trace()) + w.exited(42, "exit status 2") + w.lost('module.a["x.y"].acme_box.a[0]')
    tables = enrich(APPLYING + others + death + w.exited(41) + w.exited(43, name="other"))
    assert pick(tables["crashes"], "pid", "rpc", "resource") == [
        (42, "ApplyResourceChange", 'module.a["x.y"].acme_box.a[0]')
    ]
    assert pick(tables["provider_runs"], "provider", "crashed") == [("acme", 1), ("other", 0)]


def test_two_aliases_that_die_are_two_crashes_and_one_crashed_run():
    second = w.relayed(w.trace("example.com/terraform-provider-acme/box.readBox")) + w.exited(42, "exit status 2")
    tables = enrich(APPLYING + w.started(42) + w.relayed(w.trace()) + w.exited(41, "exit status 2") + second)
    assert pick(tables["crashes"], "pid", "function") == [(41, "createBox"), (42, "readBox")]
    assert pick(tables["provider_runs"], "crashed") == [1]


def test_of_several_lost_resources_none_is_guessed():
    log = (
        APPLYING + w.relayed(w.trace()) + w.exited(error="exit status 2") + w.lost("acme_box.a") + w.lost("acme_box.b")
    )
    assert pick(enrich(log)["crashes"], "resource", "resource_type") == [(None, "acme_box")]


@pytest.mark.parametrize(
    ("error", "kind"), [("exit status 1", "exit"), ("signal: segmentation fault", "exit"), ("exit status 2", None)]
)
def test_kind_of_a_death_without_a_trace(error, kind):
    assert pick(enrich(APPLYING + w.exited(error=error))["crashes"], "kind", "message") == [(kind, error)]


@pytest.mark.parametrize(
    ("frames", "function"),
    [
        (["math/rand.(*Rand).Intn", "main.pick", SDK], "pick"),
        (
            [
                "example.com/terraform-provider-acme/vendor/example.com/api.Get",
                "example.com/terraform-provider-acme/a.b",
            ],
            "b",
        ),
        (["example.com/acme-plugin/box.Create.func1", SDK], "Create.func1"),
        (["acme/box.Map[...]", SDK], "Map[...]"),
        (["example.com/terraform-provider-acme/a.recover", "panic", "example.com/terraform-provider-acme/a.b"], "b"),
        ([SDK], None),
    ],
)
def test_innermost_own_frame(frames, function):
    log = APPLYING + w.relayed(w.trace(*frames)) + w.exited(error="exit status 2")
    assert pick(enrich(log)["crashes"], "function") == [function]


def test_signature_tells_bugs_apart_and_ignores_data():
    def signature(package, message):
        trace = w.trace(f"example.com/terraform-provider-acme/{package}.create", message=f"panic: {message}")
        return enrich(w.relayed(trace))["crashes"][0]["signature"]

    assert signature("box", 'Invalid address: "a1"') == signature("internal/box", 'Invalid address: "b2"')
    assert signature("box", "Invalid address: a") != signature("box", "value is null")
    assert signature("service/ec2", "value is null") != signature("service/rds", "value is null")


def test_a_trace_alone_is_a_crash_of_the_provider_that_its_frames_name():
    tables = enrich(w.trace())
    assert pick(tables["crashes"], "provider", "provider_version", "function") == [("acme", None, "createBox")]
    assert pick(tables["provider_runs"], "crashed", "counted") == [(1, False)]
    assert enrich(w.trace("main.main"))["crashes"] == []


def test_records_between_the_frames_of_a_core_panic():
    head, _, frames = w.trace(f"{CORE}/terraform.walk", message="value is null").partition("[running]:\n")
    log = APPLYING + BANNER + head + "[running]:\n" + w.record("provider: plugin exited") + frames
    assert pick(enrich(log)["crashes"], "component", "kind", "function") == [("core", "panic", "walk")]


def test_a_goroutine_dump_is_one_crash_with_a_bounded_trace():
    others = "goroutine 9 [running]:\nexample.com/terraform-provider-acme/a.idle()\n\t/src/a.go:1 +0x1\n\n" * 2000
    log = APPLYING + w.relayed(w.trace(message="fatal error: out of memory") + others) + w.exited(error="exit status 2")
    [crash] = enrich(log)["crashes"]
    assert (crash["kind"], crash["function"]) == ("fatal", "createBox")
    assert len(crash["trace"]) < 100_000


def test_a_log_cut_anywhere_in_its_last_line_invents_no_provider_and_loses_no_crash():
    before, last = APPLYING + w.relayed(w.trace()), w.exited(error="exit status 2")
    for line in (last, w.relayed("more")):
        for length in range(len(line)):
            tables = enrich(before + line[:length])
            assert pick(tables["provider_runs"], "provider", "provider_version", "crashed") == [("acme", "1.2.3", 1)]
            assert pick(tables["plugins"], "pid") == [41]


STACK_TRACE = "Stack trace from the terraform-provider-acme_v1.2.3_x5 plugin:\n"
SERVER = "github.com/hashicorp/terraform-plugin-sdk/v2/helper/schema.(*GRPCProviderServer)"


def test_a_resource_whose_call_is_not_the_one_in_the_trace_is_a_bystander():
    def cancelled(address, rpc):
        return w.box("Request cancelled", f"The plugin.(*GRPCProvider).{rpc} request was cancelled.", address)

    trace = STACK_TRACE + w.trace("main.read", f"{SERVER}.ReadResource")
    log = cancelled("acme_box.a", "PlanResourceChange")
    assert pick(enrich(log + trace)["crashes"], "resource") == [None]
    assert pick(enrich(log + cancelled("acme_box.b", "ReadResource") + trace)["crashes"], "resource") == ["acme_box.b"]


@pytest.mark.parametrize(
    "log",
    [
        w.box(
            "Failed to load plugin schemas",
            'failed to retrieve schema from provider\n"registry.terraform.io/corp/acme": Plugin did not respond: The\n'
            "plugin encountered an error, and failed to respond to the plugin.(*GRPCProvider).GetProviderSchema call.",
        ),
        w.box("Plugin did not respond", "", 'provider["registry.terraform.io/corp/acme"].east'),
        w.record('vertex "provider[\\"registry.terraform.io/corp/acme\\"]" error: Plugin did not respond'),
    ],
)
def test_an_error_that_names_the_provider_that_gave_no_answer(log):
    assert pick(enrich(log)["crashes"], "provider", "provider_source") == [("acme", "registry.terraform.io/corp/acme")]


@pytest.mark.parametrize("form", ["[{0}](http://{0})", "<http://{0}|{0}>"])
def test_frames_that_became_links(form):
    frame = "example.com/terraform-provider-acme/box.(*box).fill"
    [crash] = enrich(STACK_TRACE + w.trace(frame).replace(frame, form.format(frame)))["crashes"]
    assert (crash["function"], crash["line"]) == ("(*box).fill", 12)


def test_a_stack_overflow_is_known_from_its_first_line_on():
    first = "runtime: goroutine stack exceeds 1000000000-byte limit"
    whole = w.trace(message=f"{first}\nruntime: sp=0xc0 stack=[0xc0, 0xc1]\nfatal error: stack overflow")
    assert pick(enrich(w.relayed(first))["crashes"], "kind", "signature") == [("fatal", "v1:acme:stack-overflow")]
    assert pick(enrich(w.relayed(whole))["crashes"], "message", "function") == [("stack overflow", "createBox")]


def test_a_windows_exception():
    log = w.trace(f"{CORE}/a.unpack", message="Exception 0xc0000005 0x8\nPC=0x7f").replace("goroutine 7 [running]:", "")
    assert pick(enrich(log)["crashes"], "component", "kind", "function") == [("core", "fatal", "unpack")]


def test_the_node_that_opentofu_names_is_not_the_panics_message():
    log = (
        BANNER
        + "\nWalking vertex output.a - *tofu.NodeApplyableOutput\n\n"
        + w.trace(f"{CORE}/a.b", message="no value")
    )
    assert pick(enrich(log)["crashes"], "message") == ["no value"]


def test_a_providers_code_in_another_program_is_no_crash():
    assert enrich(w.trace(SDK, "github.com/pulumi/pulumi-terraform-bridge/v3/pkg/tfbridge.Create"))["crashes"] == []


@pytest.mark.parametrize(
    ("binary", "component"), [("terraform", "core"), ("debug-build", "provider"), ("terraform-provisioner-a", None)]
)
def test_a_plugin_that_cannot_be_named_is_not_the_core(binary, component):
    log = w.record(f'plugin: plugin process exited: path=/bin/{binary} pid=7 error="exit status 2"')
    assert pick(enrich(log)["crashes"], "component") == [component]


@pytest.mark.parametrize("order", ["head gap frames end", "frames end gap head", "frames head end", "head gap end"])
def test_a_bare_panic_line_joins_its_trace_wherever_it_stands(order):
    head, _, frames = w.trace().partition("\n")
    parts = {
        "head": f"{head}\n",
        "gap": w.record("another") * 600,
        "frames": w.relayed(frames),
        "end": w.exited(error="exit status 2"),
    }
    log = w.begin(version="0.12.31") + w.walk() + w.started() + "".join(parts[name] for name in order.split())
    signature = "v1:acme:index" + (":createBox" if "frames" in order else "")
    assert pick(enrich(log)["crashes"], "kind", "signature") == [("panic", signature)]


CRASHED = "\nError: The terraform-provider-acme_v1.2.3_x5 plugin crashed!\n"
IDLE = "\ngoroutine 1 [select, 3 minutes]:\n{}()\n\t/src/main.go:9 +0x1\n"


def test_a_frame_that_the_compiler_wrote_does_not_end_a_trace():
    wrapper = "[running]:\ngolang.org/x/net.(*conn).Read(0x0)\n\t<autogenerated>:1 +0x24\n"
    log = STACK_TRACE + w.trace().replace("[running]:\n", wrapper) + IDLE.format("main.main") + CRASHED
    assert pick(enrich(log)["crashes"], "signature") == ["v1:acme:index:createBox"]


def test_a_line_between_the_goroutines_of_a_dump_makes_no_second_crash():
    log = STACK_TRACE + w.trace() + "Waiting for the box\n" + IDLE.format("main.main") + CRASHED
    assert pick(enrich(log)["crashes"], "signature") == ["v1:acme:index:createBox"]


def test_a_later_line_of_a_panics_message_is_no_error():
    tables = enrich(STACK_TRACE + w.trace(message="panic: no box\n\tError: not found") + CRASHED)
    assert pick(tables["crashes"], "signature") == ["v1:acme:no-box:createBox"]
    assert pick(tables["errors"], "error_class") == ["crash"]


@pytest.mark.parametrize(("error", "crashes"), [("Internal error", 0), ("Plugin did not respond", 1)])
def test_a_recovered_panic_that_terraform_reports_is_a_crash_only_if_a_call_was_lost(error, crashes):
    trace = w.trace("runtime/debug.Stack", "main.guard.func1", "panic", "main.create")
    assert len(enrich(w.box(error) + STACK_TRACE + trace + CRASHED)["crashes"]) == crashes


@pytest.mark.parametrize(("system", "kinds"), [("linux", ["exit"]), ("windows", [])])
def test_status_1_is_the_end_of_a_kill_only_on_windows(system, kinds):
    log = APPLYING + w.record("provider: plugin failed to exit gracefully", "WARN") + w.exited(error="exit status 1")
    assert pick(enrich(log.replace("linux", system))["crashes"], "kind") == kinds


@pytest.mark.parametrize(
    "frame", ["github.com/zclconf/go-cty/cty.walk", "github.com/hashicorp/terraform-plugin-log/a.b"]
)
def test_the_other_goroutines_show_that_a_fatal_error_in_a_library_is_the_cores(frame):
    log = APPLYING + w.trace(frame, message="fatal error: concurrent map writes") + IDLE.format(f"{CORE}/command.run")
    assert pick(enrich(log)["crashes"], "component", "kind", "function") == [("core", "fatal", None)]


def test_the_cores_code_in_another_program_is_no_crash():
    trace = w.trace("github.com/hashicorp/terraform/lang.eval", "example.com/wrapper/config.Parse")
    assert enrich(trace.replace("/src/eval.go", "github.com/hashicorp/terraform@v0.15.3/lang/eval.go"))["crashes"] == []


def test_a_waiting_goroutine_is_not_at_fault():
    log = w.relayed("fatal error: runtime: out of memory\n\nruntime stack:\n" + IDLE.format("main.main"))
    [crash] = enrich(APPLYING + log + w.exited(error="exit status 2"))["crashes"]
    assert (crash["signature"], crash["function"]) == ("v1:acme:out-of-memory", None)


@pytest.mark.parametrize("state", ['[running labels:{"box": "a[0]"}]', "[running] {box: a}"])
def test_a_goroutine_with_labels_is_the_one_that_failed(state):
    log = STACK_TRACE + w.trace(SDK).replace("[running]", state) + IDLE.format("main.main")
    assert pick(enrich(log)["crashes"], "signature") == ["v1:acme:index:(*Resource).create"]


@pytest.mark.parametrize(
    "head", ["panic: no box [recovered]", "panic: no box [recovered, repanicked]", "fatal error: fatal error: no box"]
)
def test_gos_own_words_are_no_part_of_a_message(head):
    assert pick(enrich(w.relayed(w.trace(message=head)))["crashes"], "message") == ["no box"]


@pytest.mark.parametrize("innermost", [[], ["lid.open"], ["box.add"], ["util.add", "lid.open"]])
def test_a_recursion_has_one_signature_wherever_its_stack_runs_out(innermost):
    frames = [f"example.com/terraform-provider-acme/{name}" for name in [*innermost, *["box.fill", "lid.open"] * 24]]
    log = w.relayed(w.trace(*frames, message="fatal error: stack overflow"))
    assert pick(enrich(log)["crashes"], "signature") == ["v1:acme:stack-overflow:fill"]


def test_a_core_dump_is_no_part_of_a_signature():
    log = APPLYING + w.exited(error="signal: segmentation fault (core dumped)")
    assert pick(enrich(log)["crashes"], "signature") == ["v1:acme:signal-segmentation-fault"]


def test_a_platform_in_a_binarys_name_is_no_part_of_its_version():
    log = STACK_TRACE.replace("_x5", "_linux_amd64") + w.trace()
    assert pick(enrich(log)["crashes"], "provider", "provider_version") == [("acme", "1.2.3")]


def test_a_signal_to_the_core_right_after_a_record():
    log = APPLYING + "SIGQUIT: quit\nPC=0x47 m=0 sigcode=0\n" + IDLE.format(f"{CORE}/command.run")
    assert pick(enrich(log)["crashes"], "kind", "signature") == [("killed", "v1:core:signal-quit")]


CALL_LOST, NODE_FAILED = w.lost().splitlines(keepends=True)
OTHER_ENDS = w.exited(42, name="other", at="00:09.000")


@pytest.mark.parametrize(
    "death",
    [w.exited() + CALL_LOST + NODE_FAILED, CALL_LOST + w.exited() + NODE_FAILED, CALL_LOST + NODE_FAILED + w.exited()],
    ids=["exit first", "exit between", "exit last"],
)
@pytest.mark.parametrize(
    "log",
    [
        APPLYING + "{}",
        APPLYING + w.started(42, name="other") + "{}" + OTHER_ENDS,
        w.begin() + w.record("provider: configuring client automatic mTLS", "INFO") * 2 + "{}" + OTHER_ENDS,
    ],
    ids=["alone", "beside another", "at INFO"],
)
def test_a_provider_that_exits_with_status_0_in_a_call_has_crashed(log, death):
    tables = enrich(log.replace("{}", death))
    assert pick(tables["crashes"], "provider", "pid", "resource") == [("acme", 41, "acme_box.a")]
    assert pick(tables["runs"], "uncounted_reason") == [None]


@pytest.mark.parametrize(("assigned", "blamed"), [("acme", "acme"), ("acme-beta", "acme-beta"), (None, None)])
def test_of_two_providers_of_a_type_only_the_graph_tells_which_lost_its_call(assigned, blamed):
    node = '"acme_box.a" (*terraform.NodeApplyableResourceInstance)'
    graph = w.record(f'ProviderTransformer: {node} needs provider["registry.terraform.io/corp/{assigned}"]')
    log = APPLYING + (graph if assigned else "") + w.started(42, name="acme-beta") + w.exited() + w.lost()
    assert pick(enrich(log + w.exited(42, name="acme-beta"))["crashes"], "provider") == [blamed]


def test_the_last_provider_to_exit_is_not_blamed_for_a_call_that_only_the_console_shows_lost():
    log = APPLYING + w.started(42, name="other") + w.exited() + OTHER_ENDS + w.box("Plugin did not respond")
    assert pick(enrich(log)["crashes"], "provider") == [None]


def test_a_provider_that_has_just_exited_does_not_hide_the_running_one_that_owns_the_lost_call():
    log = APPLYING + w.started(42, name="other") + w.exited(42, name="other") + w.lost()
    assert pick(enrich(log)["crashes"], "provider", "pid") == [("acme", 41)]


def signature_in(function, file="box.go"):
    frame = f"example.com/terraform-provider-acme/internal/service/shed.{function}(0x1)\n\t/src/{file}:12 +0x1f\n"
    [crash] = enrich(w.relayed(f"panic: no box\n\ngoroutine 7 [running]:\n{frame}"))["crashes"]
    assert crash["function"] == function
    return crash["signature"].removeprefix("v1:acme:no-box:shed.")


@pytest.mark.parametrize(
    ("name", "functions"),
    [
        ("create.func:box.go", "create.func1 create.func2 create.func1.3 create.func2-range1"),
        ("create.func:box.go", "create.gowrap1 create.deferwrap2 create·dwrap·7"),
        ("create", "create create-range1 create-range1-range2"),
        ("status.func:box.go", "status.func1 wait.status.func3.1 wait.func2.status.2 init.status.func2"),
        ("Read.func:box.go", "Box.Read.func1 wait.Box.Read.func4 (*Box).Read.Box.Read.func1"),
        ("(*Box).Read.func:box.go", "(*Box).Read.func1 wait.(*Box).Read.func5"),
        ("(*Box[...]).Read.func:box.go", "(*Box[...]).Read.func1 wait.(*Box[...]).Read.func6"),
        ("Map[...].func:box.go", "Map[...].func1 wait.Map[...].func7"),
        ("init.func:box.go", "glob..func3 glob..func1.1 init.func7 init.0 init.1.func1"),
        ("Box.readV2", "Box.readV2"),
    ],
)
def test_a_closure_has_one_signature_however_the_compiler_names_it(name, functions):
    assert set(map(signature_in, functions.split())) == {name}


def test_closures_in_other_functions_or_files_are_other_bugs():
    places = [("Box.Read.func1",), ("Box.Create.func1",), ("Lid.Read.func1", "lid.go"), ("Box.Read",)]
    places += [("init.func1",), ("init.func1", "lid.go")]
    assert len({signature_in(*place) for place in places}) == len(places)


@pytest.mark.parametrize("folder", ["/home/dev", "/home/dev/plugins/example.com/corp/acme/1.2.3/linux_amd64"])
def test_a_local_build_is_no_release(folder):
    overridden = w.record("Provider example.com/corp/acme is overridden by dev_overrides")
    log = w.begin() + overridden + w.walk() + w.started() + w.exited(error="exit status 2") + w.lost()
    tables = enrich(log.replace(w.path_of(), f"{folder}/terraform-provider-acme_v1.2.3"))
    for table in ("provider_runs", "crashes"):
        assert pick(tables[table], "provider_version", "provider_source") == [("dev", "example.com/corp/acme")]


@pytest.mark.parametrize("binary", ["terraform-provider-acme", "terraform-provider-acme.bin"])
def test_the_folders_name_a_provider_whatever_its_host_and_file(binary):
    log = w.begin() + w.walk() + w.started() + w.exited(error="exit status 2") + w.lost()
    path = f".terraform/providers/localdomain/fork/acme/1.2.3/linux_amd64/{binary}"
    uses = enrich(log.replace(w.path_of(), path))["provider_runs"]
    assert pick(uses, "provider_source", "provider_version", "crashed") == [("localdomain/fork/acme", "1.2.3", 1)]


def test_the_call_that_one_panic_unwound_names_no_resource_for_another_process():
    def died(pid, address, told=""):
        return w.started(pid) + w.relayed(told + w.trace()) + w.lost(address) + w.exited(pid, "exit status 2")

    fields = "tf_req_id=1 tf_rpc=ApplyResourceChange tf_resource_type=acme_box timestamp=2026-03-02T10:00:00Z"
    unwound = f"Received request: {fields}\nServed request: @caller=runtime/panic.go:770 {fields}\n"
    first = w.begin("test") + w.walk() + died(41, "acme_box.a", unwound)
    assert pick(enrich(first + w.lost("acme_lid.b"))["crashes"], "resource") == ["acme_box.a"]
    assert pick(enrich(first + died(42, "acme_lid.b"))["crashes"], "resource") == [None, None]
