"""The pages as a reader uses them, in Chromium."""

import re
from collections import Counter, deque
from contextlib import ExitStack
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from harness import browser as browsers
from tests.analysis.support import HOSTILE, MONDAY
from tests.notify.support import Chat
from tests.support import example
from tests.support.chunks import chunks_of, deliver
from tests.support.servers import http_server
from tests.web.conftest import HOSTILE_REPOSITORY, rollout
from tests.web.support import serving
from tflogs.load.consumer import InboxConsumer
from tflogs.store.delta import DeltaStore
from tflogs.text import printable
from tflogs.text.links import Links
from tflogs.web.app import ROUTES

pytestmark = pytest.mark.xdist_group("pages")
PANIC = "panic: runtime error: makeslice: len out of range"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with browsers.chromium() as browser:
        yield browser


@pytest.fixture
def open_page(browser):
    """Opens tabs that must raise no error, break no rule of the policy, and ask no other host."""
    trouble = []

    def open_page(width=browsers.DESKTOP, **options):
        context = contexts.enter_context(browser.new_context(viewport={"width": width, "height": 800}, **options))
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("console", lambda message: "401" in message.text or trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on("dialog", trouble.append)
        page.on("request", lambda one: one.url.startswith("http://127.0.0.1:") or trouble.append(one.url))
        return page

    with ExitStack() as contexts:
        yield open_page
    assert trouble == []


def expect_the_panic(page):
    expect(page.locator(".line:target")).to_contain_text(PANIC)
    expect(page.locator(".line:target")).to_be_in_viewport()


def test_from_an_alert_to_the_panic_in_two_clicks(open_page, store, tmp_path):
    chat = Chat(store)
    DeltaStore.existing_or_new(store)
    with http_server(chat.answer) as chat.url, serving(store) as pages:
        links, chat.now = Links.of(pages.url), MONDAY + timedelta(days=1)
        rollout(store, tmp_path, "4.2.0", "ok-random-3.6.3-1", 0, 8)
        assert chat.alerts(links=links) == []
        rollout(store, tmp_path, "4.3.0", "crashed-random-3.7.2", 1, 3)
        alerts = "\n".join(chat.alerts(timedelta(hours=3), links=links))
        urls = set(re.findall(rf"{pages.url}/[^\s|>]+", alerts))
        assert f"{pages.url}/providers/example/cloud#v4.3.0" in urls
        page = open_page()
        for url in urls:
            page.goto(url)
            if "/log" not in url:
                page.get_by_role("link", name="log, at the crash").first.click()
            expect_the_panic(page)


@pytest.mark.parametrize("has_script", [True, False])
def test_from_the_front_page_to_the_panic_on_a_phone(open_page, pages, has_script):
    page = open_page(browsers.PHONE, java_script_enabled=has_script)
    page.goto(pages.url)
    page.get_by_role("link", name="v1:cloud:makeslice").click()
    page.get_by_role("link", name="Latest log, at the crash").click()
    expect_the_panic(page)


def test_signing_in_by_keyboard_keeps_the_link_and_signing_out_closes_it(open_page, fleet):
    with serving(fleet, read_tokens=["s3cret"]) as pages:
        page, url = open_page(), f"{pages.url}/providers/example/cloud?since=2026-W10#v4.3.0"
        page.goto(url)
        for token in ("wrong", "s3cret"):
            expect(page.get_by_role("alert")).to_have_count(0 if token == "wrong" else 1)
            page.get_by_label("Read token").fill(token)
            page.keyboard.press("Enter")
        expect(page.locator(":target")).to_contain_text("example/cloud 4.3.0 crashes")
        assert (page.url, page.evaluate("document.cookie")) == (url, "")
        page.get_by_role("button", name="Sign out").press("Enter")
        expect(page.get_by_role("heading")).to_have_text("Sign in")
        assert page.goto(url).status == 401


def shape_of(url):
    """Runs are many and alike, and so are a log's lines."""
    parts = urlsplit(url)
    path = re.sub(r"(?<=/runs/)[^/]+|(?<=/repositories/team-)\d", "", parts.path)
    return path, frozenset(parse_qs(parts.query))


def test_every_link_leads_to_a_page_that_fits_a_phone(open_page, pages):
    """It follows every link, but of those that differ only in a run's id or a parameter's value, only the first."""
    page, shapes, visited = open_page(browsers.PHONE), Counter(), set()
    waiting = deque([f"{pages.url}/", f"{pages.url}/events?q=panic"])
    while waiting:
        url = waiting.popleft()
        _path, parameters = shape = shape_of(url)
        if url in visited or shapes[shape] >= (1 if parameters else 3):
            continue
        visited.add(url)
        shapes[shape] += 1
        page.goto("about:blank")  # else a link within the page would load nothing
        assert page.goto(url).status == 200, url
        width, has_target, urls = page.evaluate(
            """[document.documentElement.scrollWidth, !location.hash || !!document.querySelector(":target"),
                [...document.links].map(link => link.href)]"""
        )
        assert width <= browsers.PHONE, url
        assert has_target or "has been pruned" in page.content(), url
        assert all(one.startswith(("http://", "https://")) for one in urls), url
        if not parameters & {"since", "provider", "repository"}:  # these would lead to every page once more
            waiting += (one for one in urls if one.startswith(pages.url) and not one.endswith("#main"))
    unlinked = {"source", "stored_report"}
    for name, route in ROUTES.items():
        pattern = re.sub("{.*}", ".*", route)
        assert name in unlinked or any(re.fullmatch(pattern, path) for path, _ in shapes), name


def test_filters_carry_from_page_to_page(open_page, pages):
    page = open_page()
    page.goto(pages.url)
    page.locator("summary", has_text="Filter").click()
    page.get_by_label("Since").fill("2026-W11")
    page.get_by_label("Provider").select_option("cloud")
    page.get_by_label("Repository").fill("acme/search")
    page.get_by_role("button", name="Apply").click()
    for name in ("Crashes", "v1:cloud:makeslice", "Latest run", "Runs"):
        page.locator("a", has_text=name).first.click()
        page.wait_for_url("**?since=2026-W11&provider=cloud&repository=acme%2Fsearch")
    expect(page.locator("#runs tbody tr")).to_have_count(11)
    page.get_by_role("link", name="Remove the filter repository").click()
    expect(page.locator("#runs tbody tr")).to_have_count(34)


def test_log_text_stays_text(open_page, pages):
    page, shown = open_page(), printable(HOSTILE)
    repository = HOSTILE_REPOSITORY.replace("\x1b[2J", "")  # a label is stored without its escapes
    page.goto(Links(pages.url).repository(repository))
    expect(page.locator("h1")).to_have_text(repository)
    for link in ("#runs a", "text=All runs with this crash", "text=Latest log, at the crash"):
        page.locator(link).first.click()
        expect(page.locator("main")).to_contain_text(shown[:30])
        assert page.locator("main script, a[href^='javascript']").count() == 0


def test_the_constraint_can_be_copied_in_the_dark(open_page, pages):
    page = open_page(color_scheme="dark", permissions=["clipboard-read", "clipboard-write"])
    page.goto(f"{pages.url}/providers/cloud")
    page.get_by_role("button", name="Copy the constraint").click()
    expect(page.get_by_text("Copied")).to_be_visible()
    assert 'source  = "example/cloud"\n      version = "4.2.0"' in page.evaluate("navigator.clipboard.readText()")
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 22, 28)")


def test_a_long_search_goes_on_by_itself(open_page, pages, monkeypatch):
    monkeypatch.setattr("tflogs.web.pages.events.MAX_EVENTS_READ", 1500)
    page = open_page()
    page.goto(f"{pages.url}/events?q=Terraform+version&repository=acme/search")
    expect(page.get_by_role("status")).to_contain_text("No other stored event")
    expect(page.locator("#matches li")).to_have_count(11)


def test_an_open_run_follows_along(open_page, store):
    first, *rest = chunks_of(example("crashed-random-3.7.2"), lines=60)
    opened = DeltaStore.existing_or_new(store)
    consumer = InboxConsumer(opened, 900)
    deliver(opened, first)
    consumer.drain_present()
    with serving(store) as pages:
        run, log = open_page(), open_page()
        for page in (run, log):
            page.goto(Links(pages.url).source(first.header.source_id))
        expect(run.locator("h1")).to_contain_text("still open")
        log.get_by_role("link", name="Follow the log").click()
        expect(log.locator("#end")).to_contain_text("New lines appear here")
        deliver(opened, *rest)
        consumer.drain_present()
        expect(log.locator(".line.fault")).to_contain_text(PANIC)
        expect(log.get_by_text("The log ends here")).to_be_in_viewport()
        expect(run.locator("h1")).to_contain_text("crashed")
