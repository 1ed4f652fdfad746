"""Describes a crash as a row of `crashes`: how the process ended, and which work was lost with it."""

from tflogs.enrich.addresses import Provider, Resource, could_own
from tflogs.enrich.crashes import EXIT_CODE_OF_A_CORE_PANIC, SIGNALS_FROM_OUTSIDE, Crash, sole_value
from tflogs.enrich.plugins import STATUS_OF_A_GO_CRASH, provider_columns
from tflogs.enrich.run import LostCall, Run
from tflogs.enrich.signature import signature
from tflogs.tables import Row

# The core's name for each call that a provider's frames name otherwise.
_CALL_NAMES = {
    "GetSchema": "GetProviderSchema",
    "Configure": "ConfigureProvider",
    "PrepareProviderConfig": "ValidateProviderConfig",
    "ValidateResourceTypeConfig": "ValidateResourceConfig",
    "ValidateDataSourceConfig": "ValidateDataResourceConfig",
}


def crash_row(run: Run, crash: Crash, crashed: list[Provider]) -> Row:
    """Returns a row of `crashes`. `crashed` has the provider of each process that died in the run."""
    trace = crash.trace if crash.trace and crash.trace.text else None
    stack = trace.stack if trace else None
    own = stack.own_frame(crash.component) if stack else None
    ending = _ending(run, crash)
    rpc, resources = _lost_work(run, crash, crashed)
    return {
        "signature": signature(crash.provider.name if crash.provider else crash.component, stack, own, ending),
        "component": crash.component,
        "kind": (stack and stack.kind) or _kind_without_trace(run, crash, ending),
        **provider_columns(crash.provider),
        "pid": crash.process and crash.process.pid,
        "phase": crash.phase or run.phase_of_fragment,
        "rpc": rpc,
        "resource": sole_value(resource.address for resource in resources),
        "resource_type": sole_value(resource.type for resource in resources),
        "function": own and own.function,
        "file": own and own.file,
        "line": own and own.line,
        "message": (stack and stack.message) or ending,
        "trace": trace and trace.text,
        "log_line": crash.first.line,
        "seen_at": crash.first.seen_at,
    }


def _ending(run: Run, crash: Crash) -> str | None:
    """Returns how the process ended, in Go's words, if that is known."""
    if crash.first is not run.last:
        return crash.process.exit_error if crash.process else None
    if run.signal:
        return f"signal: {'killed' if run.signal == 'SIGKILL' else run.signal}"
    return f"exit status {run.exit_code}"


def _kind_without_trace(run: Run, crash: Crash, ending: str | None) -> str | None:
    panicked = run.core_panic or run.banner or run.exit_code == EXIT_CODE_OF_A_CORE_PANIC
    if crash.component == "core" and panicked and not crash.process:
        return "panic"
    if ending is None or ending == STATUS_OF_A_GO_CRASH:
        return None  # a panic, a fatal error and SIGQUIT all end so
    return "killed" if ending in SIGNALS_FROM_OUTSIDE else "exit"


def _lost_work(run: Run, crash: Crash, crashed: list[Provider]) -> tuple[str | None, list[Resource]]:
    """Returns the call that was in progress, and the resources that it may have been for."""
    if crash.component != "provider":
        return None, [run.core_panic.resource] if run.core_panic and run.core_panic.resource else []
    calls = [span for span in run.spans.calls.values() if span.provider == crash.provider]
    rpc = (
        (crash.trace and crash.trace.stack.rpc)
        or sole_value(call.rpc for call in run.lost_calls if call.rpc)
        or sole_value(span.name for span in calls)
    )
    if rpc in ("Stop", "StopProvider"):
        return rpc, []
    # The calls of other resources are lost with the process too.
    bystanders = {call.resource for call in run.lost_calls if rpc and call.rpc and not _is_same_call(rpc, call.rpc)}
    lost = [call for call in run.lost_calls if call.resource not in bystanders]
    resources = _lost_resources([call for call in lost if not call.by_adjacency]) or _lost_resources(lost)
    if crash.provider and len(set(crashed)) > 1:
        resources = [resource for resource in resources if could_own(crash.provider.name, resource.type)]
    if crash.provider and crashed.count(crash.provider) > 1:
        return rpc, resources  # a call that a panic unwound may have been another process's
    return rpc, [resource for resource in resources if resource.type in run.panicked_types] or resources


def _is_same_call(one: str, other: str) -> bool:
    return _CALL_NAMES.get(one, one) == _CALL_NAMES.get(other, other)


def _lost_resources(calls: list[LostCall]) -> list[Resource]:
    """Returns the instances that the calls were for, or else the nodes that stand for them."""
    resources = list(dict.fromkeys(call.resource for call in calls if call.resource))
    return [resource for resource in resources if resource.is_instance] or resources
