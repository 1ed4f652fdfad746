"""The pages' templates and static files. They build on those of the report, in `analysis/templates`."""

import hashlib
import re
import shlex
from datetime import datetime
from functools import cache
from importlib.resources import files
from typing import NamedTuple
from urllib.parse import urlsplit

import jinja2
from markupsafe import Markup

from tflogs import text
from tflogs.analysis.pages import new_environment
from tflogs.text.keys import with_namespace_in
from tflogs.web.addresses import PageLinks


class StaticFile(NamedTuple):
    content: bytes
    media_type: str


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


def render_notice(template: str, base: str, **values: object) -> str:
    """A page that shows nothing of the store, and has no menu."""
    return render(template, links=PageLinks(base), visit=None, **values)


@cache
def static_files() -> dict[str, StaticFile]:
    own, shared = files("tflogs.web") / "static", files("tflogs.analysis") / "templates"
    return {
        "pages.css": StaticFile((shared / "page.css").read_bytes() + (own / "pages.css").read_bytes(), "text/css"),
        "pages.js": StaticFile((own / "pages.js").read_bytes(), "text/javascript"),
        "icon.svg": StaticFile((own / "icon.svg").read_bytes(), "image/svg+xml"),
    }


@cache
def _static_path(name: str) -> str:
    return f"/static/{name}?v={hashlib.sha256(static_files()[name].content).hexdigest()[:10]}"


def _is_web_url(url: str | None) -> bool:
    """Whether a label from a log may become a link."""
    try:
        return url is not None and url.lower().startswith(("http://", "https://")) and bool(urlsplit(url).hostname)
    except ValueError:
        return False


def _quoted_code(sentence: str) -> Markup:
    """Sets what a sentence has in backticks as code. All of the text is escaped."""
    parts = re.split(r"`([^`]+)`", text.printable(sentence))
    return Markup("").join(
        Markup("<code>{}</code>").format(part) if index % 2 else part for index, part in enumerate(parts)
    )


def _minute(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M}" if moment else ""


@cache
def _environment() -> jinja2.Environment:
    # The pages' `base.html` hides that of the report, so the report's template renders within the site.
    environment = new_environment(jinja2.PackageLoader("tflogs.web"))
    environment.filters.update(minute=_minute, one_line=text.one_line, quoted_code=_quoted_code, shell_word=shlex.quote)
    environment.tests.update(web_url=_is_web_url)
    environment.globals.update(static_path=_static_path, namespaced=with_namespace_in)
    return environment
