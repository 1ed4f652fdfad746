"""Serves the pages from a thread of the test's own process, and reads what they show."""

import socket
import threading
from contextlib import closing, contextmanager
from html.parser import HTMLParser

import urllib3
import uvicorn

from tflogs.web.app import create_app
from tflogs.web.exchange import SiteSettings
from tflogs.web.site import Site

_VOID = {"br", "img", "input", "link", "meta", "option"}


class Element:
    def __init__(self, tag, attributes=()):
        self.tag, self.attributes, self.children = tag, dict(attributes), []

    def all(self, name):
        """The descendants with a tag, a `.class` or an `#id`."""
        found = []
        for child in (one for one in self.children if isinstance(one, Element)):
            classes = (child.attributes.get("class") or "").split()
            if name in (child.tag, f"#{child.attributes.get('id')}", *(f".{one}" for one in classes)):
                found.append(child)
            found += child.all(name)
        return found

    def one(self, name):
        [found] = self.all(name)
        return found

    @property
    def exact_text(self):
        return "".join(one if isinstance(one, str) else one.exact_text for one in self.children)

    @property
    def text(self):
        return " ".join(self.exact_text.split())

    def texts(self, name):
        return [one.text for one in self.all(name)]

    def table(self, name):
        return [row.texts("td") for row in self.one(f"#{name}").one("tbody").all("tr")]

    def link(self, text):
        return next(one.attributes["href"] for one in self.all("a") if text in one.text)


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.open = [Element("document")]

    def handle_starttag(self, tag, attributes):
        self.open[-1].children.append(element := Element(tag, attributes))
        if tag not in _VOID:
            self.open.append(element)

    def handle_endtag(self, tag):
        if tag not in _VOID:
            assert self.open.pop().tag == tag

    def handle_data(self, data):
        self.open[-1].children.append(data)


class Pages:
    def __init__(self, url, pool):
        self.url, self._pool = url, pool

    def request(self, path, method="GET", **options):
        return self._pool.request(method, self.url + path, **{"redirect": False} | options)

    def get(self, path, status=200, **options):
        reply, parser = self.request(path, redirect=True, **options), _Parser()
        assert reply.status == status, reply.data.decode()
        parser.feed(reply.data.decode())
        return parser.open[0]


@contextmanager
def client(url):
    with urllib3.PoolManager() as pool:
        yield Pages(url, pool)


@contextmanager
def serving(store, **settings):
    settings = SiteSettings(str(store), **settings)
    with socket.create_server(("127.0.0.1", 0)) as listener, closing(Site(settings)) as site:
        app = create_app(settings, site.render)
        server = uvicorn.Server(uvicorn.Config(app, loop="asyncio", ws="none", lifespan="off", log_config=None))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            with client(f"http://127.0.0.1:{listener.getsockname()[1]}") as pages:
                yield pages
        finally:
            server.should_exit = True
            thread.join()
