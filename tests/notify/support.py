"""A chat that receives alerts, and a schedule that sends them."""

import json
from collections import defaultdict
from datetime import time, timedelta
from zoneinfo import ZoneInfo

from harness.synthetic import Run
from tests.analysis.support import MONDAY, put
from tflogs.notify.channels import Webhook
from tflogs.notify.routes import Route
from tflogs.notify.schedule import Schedule
from tflogs.notify.settings import NotifySettings
from tflogs.store.delta import DeltaStore


class Chat:
    """A webhook's receiver, and a schedule that is started anew for each call. Each team has a room of its own."""

    def __init__(self, store):
        self.store, self.posts, self.status, self.url = store, [], 200, None
        self.rooms, self.routes = defaultdict(list), []
        self.now = MONDAY + timedelta(weeks=1, hours=12)

    def answer(self, request, body):
        if self.status == 200:
            room = request.path.partition("/room/")[2]
            (self.rooms[room] if room else self.posts).append(json.loads(body)["text"])
        return self.status, b"ok"

    def route(self, room, **patterns):
        self.routes.append(Route(patterns, Webhook(f"{self.url}/room/{room}")))

    def schedule(self, channels=None, started_at=None, **plan):
        channels = [Webhook(f"{self.url}/s3cret")] if channels is None else channels
        plan = NotifySettings(ZoneInfo("Europe/Berlin"), 0, time(8), 60, channels, self.routes, **plan)
        return Schedule(DeltaStore.existing_or_new(self.store), plan, lambda: self.now, started_at)

    def after(self, wait=timedelta(minutes=1), **plan):
        """The new posts."""
        self.now, before = self.now + wait, len(self.posts)
        self.schedule(**plan).all()
        return self.posts[before:]

    def alerts(self, wait=timedelta(minutes=1), **plan):
        """The new posts, without the weekly reports."""
        return [post for post in self.after(wait, **plan) if post.startswith("tflogs: ")]

    def heard(self):
        """The subjects of the posts in each room since the last call."""
        rooms, self.rooms = self.rooms, defaultdict(list)
        return {room: subjects(posts) for room, posts in rooms.items()}

    def crash(self, function, age=timedelta(0), **more):
        more.setdefault("received_at", self.now + timedelta(minutes=1))
        put(self.store, [Run(self.now - age, {"dns": "1.0.0"}, function, **more)])


def subjects(posts):
    return [post.partition("\n")[0].removeprefix("Terraform provider crashes, ") for post in posts]
