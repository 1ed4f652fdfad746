"""Tenacity's back-off, for callers that cannot sleep in it because a scheduler makes their next try."""

from collections.abc import Callable

from tenacity import RetryCallState, Retrying


def delay_after(failures: int, wait: Callable[[RetryCallState], float]) -> float:
    """Returns the seconds that a wait strategy asks for after so many failures in a row."""
    state = RetryCallState(Retrying(), None, (), {})
    state.attempt_number = failures
    return wait(state)
