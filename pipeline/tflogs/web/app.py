"""The HTTP side of the pages: routes, sign-in and security headers. It never touches the store itself."""

from collections.abc import Callable, Sequence
from functools import partial
from urllib.parse import parse_qsl, quote, unquote

import anyio
from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tflogs.text.links import name_from_path
from tflogs.web.exchange import PageRequest, Reply, SiteSettings
from tflogs.web.rendering import render_notice, static_files
from tflogs.web.sessions import Sessions

Renderer = Callable[[PageRequest], Reply]

# The path of each page in `site.PAGES`. `tflogs.text.links` builds the same paths.
ROUTES = {
    "front": "/",
    "provider": "/providers/{name:path}",
    "core": "/core/{name}",
    "crashes": "/crashes",
    "crash": "/crashes/{name:path}",
    "errors": "/errors",
    "error": "/errors/{name:path}",
    "runs": "/runs",
    "run": "/runs/{name}",
    "log": "/runs/{name}/log",
    "source": "/sources/{name}",
    "events": "/events",
    "repositories": "/repositories",
    "repository": "/repositories/{name:path}",
    "reports": "/reports",
    "report": "/reports/{name}",
    "stored_report": "/reports/{name}/index.html",
}
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_STORED_REPORT_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'none'; base-uri 'none'; "
    "frame-ancestors 'none'"
)
_MAX_PAGES_AT_ONCE = 4
_MAX_FORM_BYTES = 8192
_MAX_FORM_SECONDS = 10


def create_app(settings: SiteSettings, render: Renderer, hosts: Sequence[str] | None = None) -> ASGIApp:
    """The pages as an ASGI application. With `hosts`, a request that names any other host is refused."""
    app: ASGIApp = _Gateway(_Endpoints(settings, render).app(), unquote(settings.base))
    return TrustedHostMiddleware(app, hosts, www_redirect=False) if hosts else app


class _Gateway:
    """Adds the security headers to every answer, and takes the base off a path unless a proxy has done so."""

    def __init__(self, app: ASGIApp, base: str) -> None:
        self._app, self._base = app, base

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        path = scope.get("path", "")
        if f"{path}/".startswith(f"{self._base}/"):
            path = path.removeprefix(self._base)
        if "/" not in path.strip("/"):  # `/runs/` is `/runs`, but a repository's name may end in a slash
            path = "/" + path.strip("/")
        await self._app({**scope, "path": path, "root_path": ""}, receive, send_with_headers)


class _Endpoints:
    def __init__(self, settings: SiteSettings, render: Renderer) -> None:
        self._base, self._render = settings.base, render
        self._needs_token = bool(settings.read_tokens)
        self._sessions = Sessions(settings.read_tokens, settings.base)
        # Threads of their own, so that pages that wait take none from the runners' requests.
        self._threads = anyio.CapacityLimiter(_MAX_PAGES_AT_ONCE)

    def app(self) -> Starlette:
        routes = [Route("/static/{name}", self._static)]
        routes += (Route(path, partial(self._page, page)) for page, path in ROUTES.items())
        if self._needs_token:
            # The form posts to the page that was asked for, so signing in keeps the link's filters and fragment.
            routes += (Route(path, self._sign_in, methods=["POST"]) for path in ROUTES.values())
            routes.append(Route("/sign-out", self._sign_out, methods=["POST"]))
        app = Starlette(routes=routes, exception_handlers={404: self._not_found})
        app.router.redirect_slashes = False
        return app

    async def _page(self, page: str, request: Request) -> Response:
        has_session = self._sessions.has_session(request)
        if self._needs_token and not (has_session or self._sessions.has_bearer_token(request)):
            return self._sign_in_form(is_wrong=False)
        name = name_from_path(request.path_params.get("name", ""))
        asked = PageRequest(page, name, _encoded_path(request), dict(request.query_params), has_session)
        reply = await anyio.to_thread.run_sync(self._render, asked, limiter=self._threads, abandon_on_cancel=True)
        if reply.location:
            return RedirectResponse(reply.location, reply.status)
        headers = {"Content-Security-Policy": _STORED_REPORT_POLICY} if reply.is_stored_report else None
        return HTMLResponse(reply.html, reply.status, headers)

    async def _sign_in(self, request: Request) -> Response:
        if _is_cross_site(request):
            return _refuse_cross_site()
        token = (await _read_form(request)).get("token", "").strip()
        if not self._sessions.is_token(token):
            return self._sign_in_form(is_wrong=True)
        query = request.scope["query_string"].decode("latin-1")
        response = RedirectResponse(self._base + _encoded_path(request) + (f"?{query}" if query else ""), 303)
        self._sessions.start(request, response, token)
        return response

    async def _sign_out(self, request: Request) -> Response:
        if _is_cross_site(request):
            return _refuse_cross_site()
        response = RedirectResponse(f"{self._base}/", 303)
        self._sessions.end(response)
        return response

    def _sign_in_form(self, *, is_wrong: bool) -> Response:
        html = render_notice("sign_in.html", self._base, is_wrong=is_wrong)
        return HTMLResponse(html, 401, {"WWW-Authenticate": "Bearer"})

    async def _static(self, request: Request) -> Response:
        file = static_files().get(request.path_params["name"])
        if not file:
            return await self._not_found(request)
        # Its address holds a hash of its content.
        return Response(file.content, media_type=file.media_type, headers={"Cache-Control": "max-age=86400"})

    async def _not_found(self, _request: Request, _error: Exception | None = None) -> Response:
        html = render_notice("notice.html", self._base, title="No such page", lines=["Check the address."])
        return HTMLResponse(html, 404)


def _encoded_path(request: Request) -> str:
    return quote(request.scope["path"], safe="/:")


def _is_cross_site(request: Request) -> bool:
    return request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none")


def _refuse_cross_site() -> Response:
    return PlainTextResponse("another site sent this form\n", 403)


async def _read_form(request: Request) -> dict[str, str]:
    """A form that is too large, too slow or cut short counts as empty."""
    body = b""
    try:
        with anyio.fail_after(_MAX_FORM_SECONDS):
            async for part in request.stream():
                body += part
                if len(body) > _MAX_FORM_BYTES:
                    return {}
    except (TimeoutError, ClientDisconnect):
        return {}
    return dict(parse_qsl(body.decode(errors="replace")))
