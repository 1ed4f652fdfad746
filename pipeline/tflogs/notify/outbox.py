"""Sends each message from one replica, and tries again until it has arrived."""

import logging
import time
import uuid
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timedelta

from msgspec.structs import replace
from tenacity import wait_exponential

from tflogs.notify.alerts import Text
from tflogs.notify.channels import DeliveryError
from tflogs.notify.settings import NotifySettings
from tflogs.notify.state import DEFAULT_CHANNELS, Message, NotifyState, SharedState
from tflogs.store.delta import DeltaStore
from tflogs.text import one_line
from tflogs.wire.backoff import delay_after

log = logging.getLogger("tflogs.schedule")

# Longer than any delivery takes. After it, another replica stands in for one that died while sending.
_LEASE = timedelta(minutes=5)
_BACKOFF = wait_exponential(multiplier=30, max=timedelta(hours=1))
_GIVE_UP_AFTER = timedelta(days=7)
# After failures that took so long, only what is due is tried, lest a silent channel hold up the next check.
_SECONDS_FOR_FAILURES = 30
_CHANNELS_AT_ONCE = 16


class Outbox:
    """Delivers the messages that wait in the shared state."""

    def __init__(
        self, store: DeltaStore, state: SharedState, settings: NotifySettings, clock: Callable[[], datetime]
    ) -> None:
        self._store, self._state, self._clock = store, state, clock
        channels = [*settings.channels, *(route.channel for route in settings.routes)]
        self._channels = {channel.name: channel for channel in channels}
        self._audiences = settings.audiences()
        self._unrecorded: list[Message] = []  # they have arrived, and the store does not know it yet

    def addressed(self, channel: str, text: Text, page: str | None = None) -> Message:
        """Makes a message that is due now. Store it in the same change as the notice that it stems from."""
        audiences = frozenset(name for name, channels in self._audiences.items() if channel in channels)
        if DEFAULT_CHANNELS in audiences:  # it gets all alerts, of which a route's next channel must not
            audiences = frozenset([DEFAULT_CHANNELS])
        now = self._clock()
        message = Message(uuid.uuid4().hex, channel, text.subject, text.lines, now, now, page)
        return replace(
            message, advisories=list(text.advisories), audiences=audiences, copied_to=self._channels_of(audiences)
        )

    def deliver(self) -> int:
        """Sends what is due, and returns how many messages still wait for this process's channels."""
        for message in list(self._unrecorded):
            self._record(message)
        outbox = self._state.read().outbox
        if any(map(self._is_stranded, outbox)):
            self._state.update(self._handed_over)
            outbox = self._state.read().outbox
        for message in outbox:
            if message.channel not in self._channels and self._is_overdue(message):
                self._give_up(message)
        with ThreadPoolExecutor(_CHANNELS_AT_ONCE) as threads:  # so that a silent one holds up no other
            list(threads.map(self._deliver_to, self._channels.keys() & {message.channel for message in outbox}))
        return sum(message.channel in self._channels for message in self._state.read().outbox)

    def _channels_of(self, audiences: Collection[str]) -> frozenset[str]:
        return frozenset(channel for audience in audiences for channel in self._audiences.get(audience, ()))

    def _is_stranded(self, message: Message) -> bool:
        """Tells whether a message's audience now has other channels, as when a webhook has got a new URL."""
        return message.channel not in self._channels and bool(self._channels_of(message.audiences))

    def _handed_over(self, state: NotifyState) -> NotifyState:
        """Gives each new channel one copy of what waits for the channels that it replaces.

        The originals stay, since a process with other settings may still have those channels. They are not handed over
        again, since later alerts may take them back.
        """
        stranded = list(filter(self._is_stranded, state.outbox))
        copies = {
            (name, one.subject, *one.lines): self.addressed(
                name, Text(one.subject, one.lines, one.advisories), one.page
            )
            for place, one in enumerate(stranded)
            for name in sorted(self._channels_of(one.audiences) - _have_heard(one, stranded[place + 1 :]))
        }
        originals = [replace(one, audiences=frozenset()) if one in stranded else one for one in state.outbox]
        return replace(state, outbox=[*copies.values(), *originals])

    def _deliver_to(self, channel: str) -> None:
        """Sends a channel's messages in their order, so that no withdrawal arrives before its advisory.

        Only one that has failed again is passed over, since the receiver may refuse just that one. It then loses the
        advice that has been overtaken.
        """
        passed_over: set[str] = set()
        keeps_order, deadline = True, time.monotonic() + _SECONDS_FOR_FAILURES
        while message := self._next(channel, passed_over, keeps_order=keeps_order):
            if not self._try(message):
                if not (keeps_order and message.attempts):
                    return
                passed_over.add(message.id)
                keeps_order = time.monotonic() < deadline

    def _next(self, channel: str, passed_over: Collection[str], *, keeps_order: bool) -> Message | None:
        """Returns the message to try now. To keep the order, an older one is tried early when a newer one is due."""
        now = self._clock()
        waiting = [one for one in self._state.read().outbox if one.channel == channel and one.id not in passed_over]
        due = [message for message in waiting if message.due_at <= now]
        if not due or any(message.is_leased and message.due_at > now for message in waiting):
            return None
        return waiting[0] if keeps_order else due[0]

    def _try(self, message: Message) -> bool:
        """Leases a message and sends it. Returns False if its channel failed."""
        claimed = replace(message, due_at=self._clock() + _LEASE, attempts=message.attempts + 1, is_leased=True)
        if not self._swap(message, claimed):
            return True
        page = None
        with suppress(FileNotFoundError):
            page = self._store.read(message.page) if message.page else None
        try:
            self._channels[message.channel].send(message, page)
        except DeliveryError as error:
            log.warning("could not send “%s” by %s: %s", message.subject, message.channel, one_line(str(error)))
            if self._is_overdue(message):
                self._give_up(claimed)
            else:
                wait = timedelta(seconds=delay_after(claimed.attempts, _BACKOFF))
                self._swap(claimed, replace(claimed, due_at=self._clock() + wait, is_leased=False))
            return False
        log.info("sent “%s” by %s", message.subject, message.channel)
        self._unrecorded.append(claimed)
        self._record(claimed)
        return True

    def _record(self, delivered: Message) -> None:
        self._state.update(lambda state: _delivered(state, delivered))
        self._unrecorded.remove(delivered)

    def _is_overdue(self, message: Message) -> bool:
        return self._clock() - message.made_at > _GIVE_UP_AFTER

    def _give_up(self, message: Message) -> None:
        if self._swap(message, None):
            log.error("gave up sending “%s” by %s after %d days", message.subject, message.channel, _GIVE_UP_AFTER.days)

    def _swap(self, old: Message, new: Message | None) -> bool:
        """Replaces or removes a message. Returns False if another replica has changed it since it was read."""

        def change(state: NotifyState) -> NotifyState | None:
            if old not in state.outbox:
                return None
            swapped = (new if message == old else message for message in state.outbox)
            return replace(state, outbox=[message for message in swapped if message is not None])

        return self._state.update(change) is not None


def _have_heard(message: Message, later: list[Message]) -> frozenset[str]:
    """Returns the channels that got a copy of a message, or later advice on one of its advisories."""
    keys = set(filter(None, message.advisories))
    return message.copied_to.union(*(one.copied_to for one in later if keys.intersection(one.advisories)))


def _delivered(state: NotifyState, message: Message) -> NotifyState | None:
    """Removes a message that has arrived, and the advice that it replaces in those which it has overtaken."""
    if message not in state.outbox:
        return None
    place, keys = state.outbox.index(message), set(filter(None, message.advisories))
    earlier = (_without_advice(one, keys) if one.channel == message.channel else one for one in state.outbox[:place])
    return replace(state, outbox=[*(one for one in earlier if one.lines), *state.outbox[place + 1 :]])


def _without_advice(message: Message, keys: set[str]) -> Message:
    if keys.isdisjoint(message.advisories):
        return message
    kept = [place for place, key in enumerate(message.advisories) if key not in keys]
    return replace(
        message,
        subject=message.subject if message.page else "tflogs: delayed alerts",  # that of alerts counts them
        lines=[message.lines[place] for place in kept],
        advisories=[message.advisories[place] for place in kept],
    )
