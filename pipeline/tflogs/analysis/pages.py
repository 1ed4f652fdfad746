"""Renders the HTML pages. Every value is escaped, and a page may run no script and load nothing."""

from functools import cache

import jinja2

from tflogs import text
from tflogs.analysis.advisories import wording


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


def _points(change: float) -> str:
    return f"{100 * change:+.{2 if abs(change) < 0.001 else 1}f} points" if change else "none"


@cache
def _environment() -> jinja2.Environment:
    return new_environment()


def new_environment(*loaders: jinja2.BaseLoader) -> jinja2.Environment:
    """An environment that looks for a template in `loaders` first, and then among those of this package."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([*loaders, jinja2.PackageLoader("tflogs.analysis")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: "" if value is None else text.printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent=text.percent,
        points=_points,
        duration=text.duration,
        counted=text.counted,
        listed=text.listed,
        number="{:,}".format,
    )
    environment.globals.update(wording=wording)
    return environment
