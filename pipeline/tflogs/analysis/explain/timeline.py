"""Draws runs as timelines of their walks, plugin processes and resources."""

from datetime import datetime, timedelta
from typing import NamedTuple

from tflogs.analysis.explain.story import Story, span_label
from tflogs.analysis.pages import render
from tflogs.tables import Row


class Bar(NamedTuple):
    """Something that lasted: a walk, a process or the work on a resource."""

    label: str
    start: datetime
    end: datetime | None  # None if the log does not show it
    died: bool = False


class Lane(NamedTuple):
    """The bars of one kind, by their starts."""

    title: str
    bars: list[Bar]
    left_out: int  # for lack of a time, or of room


class Timeline(NamedTuple):
    """The lanes of one run, and the times at its edges."""

    story: Story
    lanes: list[Lane]
    start: datetime | None
    end: datetime | None


def page(stories: list[Story]) -> str:
    """Returns one self-contained HTML page for these runs."""
    return render("timeline.html", timelines=list(map(timeline, stories)))


def timeline(story: Story) -> Timeline:
    lost = {(crash["resource"], crash["phase"]) for crash in story.crashes}
    dead = {crash["pid"] for crash in story.crashes} - {None}
    plugins = [
        Bar(_process(one), one["started_at"], one["ended_at"], one["pid"] in dead)
        for one in story.plugins
        if one["started_at"]
    ]
    resources = [
        # Of a replacement's two steps, the first has succeeded if the second began.
        _span(one, died=one["is_last_step"] and (one["name"], one["phase"]) in lost)
        for one in story.resources
        if one["started_at"]
    ]
    lanes = [
        _lane("Walks", [_span(one) for one in story.walks if one["started_at"]], story.walks),
        _lane("Plugin processes", plugins, story.plugins),
        _lane("Resources", resources, story.resources),
    ]
    times = [time for lane in lanes for bar in lane.bars for time in (bar.start, bar.end) if time]
    times += [time for time in (story.run["started_at"], story.until) if time and times]
    return Timeline(story, [lane for lane in lanes if lane.bars], min(times, default=None), max(times, default=None))


def _lane(title: str, bars: list[Bar], rows: list[Row]) -> Lane:
    total = rows[0].get("total", len(rows)) if rows else 0
    return Lane(title, sorted(bars, key=lambda bar: bar.start), total - len(bars))


def _span(span: Row, died: bool = False) -> Bar:
    start, took = span["started_at"], span["duration_ms"]
    end = None if took is None else start + timedelta(milliseconds=took)
    return Bar(span_label(span), start, end, died)


def _process(plugin: Row) -> str:
    name = " ".join(filter(None, (plugin["provider"], plugin["provider_version"]))) or plugin["binary"] or "plugin"
    return f"{name} (pid {plugin['pid']})" if plugin["pid"] else name
