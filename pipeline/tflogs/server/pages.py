"""Serves the pages: alone for `tflogs ui`, and beside a server's own routes for `tflogs serve`."""

import ipaddress
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp

from tflogs.errors import UsageError
from tflogs.server import http
from tflogs.server.runtime import set_up_process, tune_interpreter
from tflogs.web.app import create_app
from tflogs.web.exchange import SiteSettings
from tflogs.web.process import RendererProcess


@contextmanager
def server_pages(settings: SiteSettings, other_tokens: Collection[str]) -> Iterator[ASGIApp]:
    """Yields what answers every path that is not the server's own.

    Without a read token there are no pages, even on loopback: a proxy may stand in front.
    """
    if set(settings.read_tokens) & set(other_tokens):
        raise UsageError("a read token must differ from the write and check tokens, which every runner has")
    if not settings.read_tokens:
        yield PlainTextResponse("Not found. This server shows its pages once TFLOGS_READ_TOKEN is set.\n", 404)
        return
    with closing(RendererProcess(settings, set_up_process)) as renderer:
        yield create_app(settings, renderer.render)


def serve_pages(settings: SiteSettings, listen: str, announce: Callable[[str], None]) -> None:
    """Serves the pages and nothing else, until a signal ends the process. `announce` is given their URL."""
    address = http.listen_address(listen, has_token=bool(settings.read_tokens), variable="TFLOGS_READ_TOKEN")
    from tflogs.web.site import Site  # late, since a server renders in another process and needs none of it

    tune_interpreter()
    with http.listen(address) as listener, closing(Site(settings)) as site:
        ip, port = listener.getsockname()[:2]
        host = f"[{ip}]" if ":" in ip else ip
        hosts = _own_hosts(host, settings) if ipaddress.ip_address(ip).is_loopback else None
        server = http.http_server(create_app(settings, site.render, hosts), None)
        announce(f"http://{host}:{port}{settings.base}/")
        server.run([listener])


def _own_hosts(host: str, settings: SiteSettings) -> list[str]:
    """The names that a request to loopback may use.

    Any other could be a site that has pointed its name at this machine, to read the pages in a visitor's browser.
    """
    public = urlsplit(settings.public.base).hostname if settings.public and settings.read_tokens else None
    return [host, "localhost", "127.0.0.1", "[::1]", *filter(None, [public])]
