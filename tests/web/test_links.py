from urllib.parse import urljoin, urlsplit

import pytest

from harness.synthetic import Run
from tests.analysis.stories import NEW_CORE, OLD, Fleet
from tests.analysis.support import MONDAY, put
from tests.web.support import serving
from tflogs.errors import UsageError
from tflogs.text.links import Links

LINKS = Links.of("https://example.com/tflogs/")


def test_a_name_from_a_log_cannot_end_or_change_a_link():
    assert LINKS.crash("v1:aws:nil:ec2.(*a b)?<x>|#é") == (
        "https://example.com/tflogs/crashes/v1:aws:nil:ec2.%28%2Aa%20b%29%3F%3Cx%3E%7C%23%C3%A9"
    )


@pytest.mark.parametrize(
    ("row", "path"),
    [
        (
            {"provider": "aws", "provider_namespace": "hashicorp", "provider_version": "5.1"},
            "providers/hashicorp/aws#v5.1",
        ),
        ({"provider": "aws", "provider_version": None}, "providers/aws"),
        ({"component": "core", "provider": "opentofu", "provider_version": "1.9.0"}, "core/opentofu#v1.9.0"),
    ],
)
def test_a_release_is_a_place_on_its_page(row, path):
    assert LINKS.release(row) == f"https://example.com/tflogs/{path}"


@pytest.mark.parametrize(
    "url", ["example.com", "javascript:alert(1)", "https://", "https://a:b@example.com", "http://a/?x=1", "http://a:b"]
)
def test_a_public_url_is_a_plain_http_address(url):
    with pytest.raises(UsageError, match="public URL"):
        Links.of(url)


@pytest.mark.parametrize("name", ["..", ".", "../infra", "acme/../infra", "acme/./infra/..", "~..", "acme/a..b"])
def test_a_repository_with_dots_in_its_name_has_a_page(store, name):
    put(store, [Run(MONDAY, {"dns": "1.0.0"}, labels={"repository": name})])
    with serving(store) as pages:
        for link in (pages.get("/repositories").one("tbody").link(name), Links("").repository(name)):
            # As a browser does, this resolves `.` and `..` before it asks.
            path = urlsplit(urljoin(pages.url, link)).path
            assert pages.get(path).one("h1").text == name


def test_the_pages_of_a_provider_that_crashes_on_a_release_of_the_core_lead_to_that_advisory(store):
    fleet = Fleet(1)
    fleet.past()
    fleet.spread(fleet.stacks[:6], OLD, (40, 56), apply=12, crash=36, core=NEW_CORE)
    put(store, fleet.runs)
    with serving(store) as pages:
        front = pages.get("/?provider=cloud")
        for page in (front, pages.get("/providers/corp/cloud"), pages.get(front.link("The crash"))):
            assert page.one(".advisory").link("Evidence").startswith("/core/terraform")
