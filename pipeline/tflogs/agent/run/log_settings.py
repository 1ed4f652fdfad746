"""Decides what a command logs, and where: the TF_LOG variables that it gets."""

import re
from collections.abc import Mapping
from typing import NamedTuple

_LEVEL_VARIABLES = ("TF_LOG", "TF_LOG_CORE", "TF_LOG_PROVIDER")
_VARIABLES = (*_LEVEL_VARIABLES, "TF_LOG_PATH")
_SETS_A_LEVEL = rb"""(?<![\w$])TF_LOG(?:_CORE|_PROVIDER)?["'\] :]*=(?!=)"""


class LogLevels(NamedTuple):
    """The level variables that a command gets."""

    variables: dict[str, str]
    # The core logs more than is wanted, and `trace_filter` drops the rest.
    trace_filtered: bool = False


def levels_for(environment: Mapping[str, str]) -> LogLevels:
    """Chooses the levels. One that the job picks holds, and its own log file gets no more than it asks for."""
    if writes_own_log(environment):
        return LogLevels({name: environment[name] for name in _LEVEL_VARIABLES if name in environment})
    if level := environment.get("TF_LOG"):
        return LogLevels({"TF_LOG": level})
    # TF_LOG overrides TF_LOG_CORE, and must not take from a job the detail that it asked for there.
    if (core := environment.get("TF_LOG_CORE", "").upper()) in ("TRACE", "JSON"):
        return LogLevels({"TF_LOG": core})
    providers = environment.get("TF_LOG_PROVIDER") or "DEBUG"
    if providers.upper() not in ("DEBUG", "INFO", "WARN", "ERROR", "OFF"):
        return LogLevels({"TF_LOG": "DEBUG"})
    # Only at TRACE does the core tell when a resource is done. Not TF_LOG_CORE: providers look at TF_LOG to decide
    # whether to log their HTTP calls.
    return LogLevels({"TF_LOG": "TRACE", "TF_LOG_PROVIDER": providers}, trace_filtered=True)


def writes_own_log(environment: Mapping[str, str]) -> bool:
    """Tells whether the job has named a log file and a level. Without a level, Terraform leaves that file empty."""
    return bool(environment.get("TF_LOG_PATH")) and _turns_logging_on(environment)


def sets_a_level(script: bytes) -> bool:
    """Tells whether a script's text assigns to one of the level variables."""
    return bool(re.search(_SETS_A_LEVEL, script))


def _turns_logging_on(environment: Mapping[str, str]) -> bool:
    return any(environment.get(name, "").upper() not in ("", "OFF") for name in _LEVEL_VARIABLES)


def for_a_script(levels: LogLevels) -> LogLevels:
    """Spells the levels like `Debug`. Terraform ignores the case, and a shim can tell them from the script's own."""
    return levels._replace(variables={name: level.title() for name, level in levels.variables.items()})


def logging_variables(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: environment[name] for name in _VARIABLES if name in environment}


class ScriptCall(NamedTuple):
    """One call of Terraform in a script."""

    environment: dict[str, str]  # as it would be without tflogs
    logs_to_stderr: bool  # the script has asked for this call's log, and has named no file


def without_given(
    environment: Mapping[str, str], around: Mapping[str, str], given: Mapping[str, str]
) -> dict[str, str]:
    """Returns the environment that a script would have passed on without tflogs.

    `around` has the logging variables that `tflogs run` found, and `given` those that it gave to the script.
    """
    inherited = _inherited(environment, given)
    plain = {name: value for name, value in environment.items() if name not in inherited}
    return plain | {name: value for name, value in around.items() if name in inherited}


def call_in_script(environment: Mapping[str, str], around: Mapping[str, str], given: Mapping[str, str]) -> ScriptCall:
    """Works out what a script has asked of one call, apart from what it inherited from `tflogs run`."""
    plain, inherited = without_given(environment, around, given), _inherited(environment, given)
    if plain.get("TF_LOG_PATH"):
        return ScriptCall(plain, logs_to_stderr=False)
    own = {name: plain[name] for name in _LEVEL_VARIABLES if name in plain and name not in inherited}
    if _turns_logging_on(own):
        return ScriptCall(plain, logs_to_stderr=True)
    # The script wants no log on its console, and gets none. That is no reason not to record one.
    return ScriptCall({name: value for name, value in plain.items() if name not in own}, logs_to_stderr=False)


def _inherited(environment: Mapping[str, str], given: Mapping[str, str]) -> set[str]:
    return {name for name in _VARIABLES if environment.get(name) == given.get(name)}
