"""Sends each message from one replica, and tries again until it has arrived."""

import logging
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from msgspec.structs import replace

from tflogs.notify.channels import Channel, DeliveryError
from tflogs.notify.state import Message, SharedState, State
from tflogs.store.delta import DeltaStore
from tflogs.text import one_line

log = logging.getLogger("tflogs.schedule")

# Longer than any delivery takes. After it, another replica stands in for one that died while sending.
_CLAIM = timedelta(minutes=5)
_FIRST_WAIT, _LONGEST_WAIT = timedelta(seconds=30), timedelta(hours=1)
_PATIENCE = timedelta(days=7)


class Outbox:
    def __init__(
        self, folder: DeltaStore, state: SharedState, channels: Sequence[Channel], clock: Callable[[], datetime]
    ) -> None:
        self._folder, self._state, self._clock = folder, state, clock
        self._channels = {channel.name: channel for channel in channels}

    def addressed(self, channel: str, subject: str, lines: list[str], page: str | None = None) -> Message:
        """A message that is due now, to be stored in the same change as the fact that it tells of."""
        now = self._clock()
        return Message(uuid.uuid4().hex, channel, subject, lines, now, now, page)

    def deliver(self) -> int:
        """Send what is due, and return how many messages still wait for this process's channels."""
        failing = set()
        for message in self._state.read().outbox:
            overdue = self._clock() - message.made_at > _PATIENCE
            if message.channel not in self._channels:
                if overdue:
                    self._give_up(message)
            elif message.channel not in failing and message.due_at <= self._clock() and not self._try(message, overdue):
                failing.add(message.channel)
        return sum(message.channel in self._channels for message in self._state.read().outbox)

    def _try(self, message: Message, is_last_try: bool) -> bool:
        claimed = replace(message, due_at=self._clock() + _CLAIM, attempts=message.attempts + 1)
        if not self._swap(message, claimed):
            return True
        page = None
        with suppress(FileNotFoundError):
            page = self._folder.read(message.page) if message.page else None
        try:
            self._channels[message.channel].send(message, page)
        except DeliveryError as error:
            log.warning("could not send “%s” by %s: %s", message.subject, message.channel, one_line(str(error)))
            wait = min(_FIRST_WAIT * 2 ** min(message.attempts, 10), _LONGEST_WAIT)
            if is_last_try:
                self._give_up(claimed)
            else:
                self._swap(claimed, replace(claimed, due_at=self._clock() + wait))
            return False
        self._swap(claimed, None)
        log.info("sent “%s” by %s", message.subject, message.channel)
        return True

    def _give_up(self, message: Message) -> None:
        if self._swap(message, None):
            log.error("gave up sending “%s” by %s after %d days", message.subject, message.channel, _PATIENCE.days)

    def _swap(self, old: Message, new: Message | None) -> bool:
        """False if another replica has changed the message since it was read."""

        def change(state: State) -> State | None:
            if old not in state.outbox:
                return None
            return replace(state, outbox=list(filter(None, (new if one == old else one for one in state.outbox))))

        return self._state.update(change) is not None
