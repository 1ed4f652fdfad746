"""Handlers for the nodes of the graph, and for the work that they do on resources."""

import re
from functools import lru_cache

from tflogs.enrich.error_reports import note_if_lost
from tflogs.enrich.handlers import Match
from tflogs.enrich.handlers.matches import milliseconds, phase_of, tag_node
from tflogs.enrich.run import Run
from tflogs.parse.record import Record

_NODE_OF_AN_APPLY = re.compile(r"\.Node(?:Applyable|Destroy(?!able)|Forget)")
# By the first letters of a word such as `Creating`, `Creation` or `Create`.
_ACTIONS = {
    "creat": "create",
    "modif": "update",
    "updat": "update",
    "destr": "delete",
    "delet": "delete",
    "refre": "refresh",
}


def node_named(_run: Run, record: Record, match: Match) -> None:
    """Only tags the record with its resource."""
    tag_node(record, match)


def node_entered(run: Run, record: Record, match: Match) -> None:
    run.visits_nodes = True
    resource = tag_node(record, match)
    if resource and resource.is_instance and "Instance" in match["node"]:
        run.spans.enter_node(record, resource, run.phase, run.plugins.owner(resource.type))


def node_left(run: Run, record: Record, match: Match) -> None:
    """Ends a node's span. A 0.x error that named no node belongs to the next node that ends."""
    resource = tag_node(record, match)
    if resource and resource.is_instance:
        run.spans.leave_node(record, resource)
    if run.failing:
        error, told_in = run.failing
        run.failing = None
        if resource and not error.resources:
            error.resources[resource] = None
        note_if_lost(run, told_in, error.summary, resource, by_adjacency=True)


def evaluation(run: Run, record: Record, match: Match) -> None:
    """Notes that a node is entered or left up to 0.13. These lines name a walk that a fragment may not show."""
    phase = phase_of(match["walk"])
    if run.phase is None:
        run.phase_of_fragment = phase
    if run.phase != phase:
        run.set_phase(phase)
    resource = tag_node(record, match)
    if match["step"] == "Exiting":
        node_left(run, record, match)
    elif resource and resource.is_instance and not run.visits_nodes and phase in ("apply", "destroy"):
        run.spans.enter_node(record, resource, phase, run.plugins.owner(resource.type))


def action_started(run: Run, record: Record, match: Match) -> None:
    run.said_prepared = False
    if run.changes.started or not run.shows_stdout:  # only a plan's warnings come before an action
        run.note_next_command()
    if run.command != "test":  # which goes on after an error
        run.errors.forget_doubtful()
    if resource := tag_node(record, match):
        action = _action(match["action"])
        run.spans.start_action(record, resource, action, run.phase, run.plugins.owner(resource.type))
        run.changes.start(resource, action)
        if action == "delete" and not record.console:
            run.changes.count_logged_delete(resource)


def action_ended(run: Run, record: Record, match: Match) -> None:
    if resource := tag_node(record, match):
        run.spans.end_action(resource, milliseconds(match))
        if match["result"] == "complete":
            run.changes.complete(resource, _action(match["action"]))


def work_started(run: Run, record: Record, match: Match) -> None:
    """Notes that a node of a plan has got one of the slots of `-parallelism`."""
    if resource := tag_node(record, match):
        run.spans.start_work(record, resource, "refresh" if resource.is_managed else "read")


def nothing_to_refresh(run: Run, record: Record, match: Match) -> None:
    """Is `work_started` for a resource that does not exist yet."""
    if resource := tag_node(record, match):
        run.spans.start_work(record, resource, None)


def change_started(run: Run, record: Record, match: Match) -> None:
    """Notes a change as INFO shows it: without its action."""
    if resource := tag_node(record, match):
        run.changes.start(resource, None)


def change_planned(run: Run, record: Record, match: Match) -> None:
    # An apply records each change once more, as it plans it again.
    if (resource := tag_node(record, match)) and run.phase not in ("apply", "destroy"):
        run.changes.plan(resource, match["action"], match["key"] or "")


def provider_assigned(run: Run, record: Record, match: Match) -> None:
    """Notes which provider a graph gives a resource. That of a destroy's plan has more than will be destroyed."""
    if resource := tag_node(record, match):
        run.changes.assign(resource, match["source"].lower(), is_applied=bool(_NODE_OF_AN_APPLY.search(match["node"])))


@lru_cache(maxsize=64)
def _action(word: str) -> str:
    return _ACTIONS.get(word[:5].lower(), "read")
