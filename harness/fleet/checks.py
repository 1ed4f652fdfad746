"""Holds everything that tflogs says of the fleet against what was launched."""

import csv
import html
import re
from collections import Counter
from urllib.parse import urldefrag, urljoin

import urllib3

from harness.fleet.driver import CHECK_TOKEN, CUT_OFF, PREFIX, READ_TOKEN, WRITE_TOKEN
from harness.fleet.story import BAD, GOOD, SECRETS
from harness.servers import eventually
from harness.stored import stored_bytes
from tflogs.wire.zstd import zstd

_MAX_DOCUMENTS = 10_000
_PAGES_OF_A_KIND = 3


def expect(what, found, wanted):
    assert found == wanted, f"{what}: found {found}, wanted {wanted}"


def check_all(fleet, jobs):
    applies = [(job.repository, stack, job.version, outcome) for job in jobs for stack, outcome in job.stacks.items()]
    runs = Counter(version for _repository, _stack, version, _outcome in applies)
    crashes = sum(job.outcome == "crashed" for job in jobs)
    rates = [(GOOD, runs[GOOD], 0), (BAD, runs[BAD], crashes)]
    check_tables(fleet, applies, rates, crashes)
    check_advisories(fleet, crashes)
    pages = check_pages(fleet, check_alert(fleet), {job.repository for job in jobs if job.version == BAD})
    expect("report", reported_rates(fleet), rates)
    fleet.tflogs("dashboards", "check", *fleet.index)
    fleet.tflogs("verify", *fleet.index)
    check_secrets(fleet, pages)


def check_tables(fleet, applies, rates, crashes):
    """The runners that were thrown away are in no rate: one is unknown, and the other's end is."""
    sql = """
        select repository, stack, provider_version, outcome, exit_code, uncounted_reason
        from runs left join provider_runs using (run_id) where command = 'apply'
    """
    wanted = Counter((*apply, int(apply[-1] != "ok"), None) for apply in applies)
    wanted[CUT_OFF, ".", BAD, "incomplete", None, "no_run_end"] += 1
    found = Counter(fleet.query(sql))
    expect("runs beyond those launched, and runs missing", (found - wanted, wanted - found), ({}, {}))
    lines = "select count(*) from events where stream = 'log' group by source_id, line having count(*) > 1"
    expect("repeated lines", fleet.query(lines), [])
    found = sorted((row["provider_version"], row["runs"], row["crashed_runs"]) for row in fleet.rows("rates"))
    expect("rates", found, rates)
    expect("crashes", [row["runs"] for row in fleet.rows("crashes")], [crashes])


def check_advisories(fleet, crashes):
    columns = ("provider", "provider_version", "symptom", "recommended_version")
    advisories = [tuple(row[name] for name in columns) for row in fleet.rows("advisories")]
    expect("advisories", advisories, [("random", BAD, "crash", GOOD)])
    locks = [project.folder / ".terraform.lock.hcl" for project in fleet.projects.values()]

    def warnings():
        rows = fleet.rows("check", *locks, "--server", fleet.service.url, token=CHECK_TOKEN)
        return [(row["provider_version"], row["crashed_runs"]) for row in rows]

    # The server keeps an answer for up to a minute.
    eventually(lambda: warnings() == [(BAD, crashes)] * (len(locks) // 2), 90, "a warning for each bad lock file")


def check_alert(fleet):
    """Returns the link of the alert about the bad release. No other release is blamed."""
    about_the_release = re.compile(rf"advisory: \S*random {BAD} crashes.*?Pin \S+ to {GOOD}.*?Page: (\S+)", re.DOTALL)
    alert = eventually(lambda: about_the_release.search("\n".join(fleet.alerts)), 120, "the alert")
    expect("blamed", set(re.findall(r"(?:Early|Confirmed) advisory: \S+ (\S+)", "\n".join(fleet.alerts))), {BAD})
    return html.unescape(alert[1])


def get_page(url, token=READ_TOKEN):
    return urllib3.request("GET", url, headers={"Authorization": f"Bearer {token}"}, timeout=120)


def check_pages(fleet, link, hit_repositories):
    """Follows links from the alert's page and the front page, to a few pages of each kind. Returns their text."""
    expect("the page for other tokens", [get_page(link, one).status for one in (WRITE_TOKEN, CHECK_TOKEN)], [401, 401])
    front = f"{fleet.service.url}/"
    pages, kinds, queue = {}, Counter(), [urldefrag(link).url, front]
    for url in queue:
        first, *rest = url.removeprefix(front).partition("?")[0].split("/")
        kind = (first, len(rest))
        if url in pages or kinds[kind] == _PAGES_OF_A_KIND:
            continue
        kinds[kind] += 1
        answer = get_page(url)
        expect(url, answer.status, 200)
        pages[url] = answer.data.decode()
        targets = (urljoin(url, html.unescape(one)) for one in re.findall(r'<a [^>]*href="([^"#]+)', pages[url]))
        queue += (target for target in targets if target.startswith(front))
    for url, words in ((queue[0], {BAD, GOOD, *hit_repositories}), (front, {BAD, GOOD})):
        expect(f"missing from {url}", {word for word in words if word not in pages[url]}, set())
    logs = [text for url, text in pages.items() if "/log" in url]
    expect("a link leads to a crashed run's log", any("makeslice" in text for text in logs), True)
    return "\n".join(pages.values())


def check_secrets(fleet, pages):
    """The script's error is in each place, so its secrets would be too if they were kept."""
    search = f"{fleet.cluster.url}/{PREFIX}-*/_search"
    words = [word for secret in SECRETS.values() for word in re.split(r"\W", secret)]
    indexed = urllib3.request("GET", search, fields={"q": " ".join([*words, "provisioner"]), "size": _MAX_DOCUMENTS})
    places = {
        "the store": stored_bytes(fleet.service.store),
        "the traffic": b"".join(map(zstd.decompress, fleet.relay.bodies)),
        "OpenSearch": indexed.data,
    }
    expect("places without the error", [name for name, data in places.items() if b"local-exec" not in data], [])
    places["pages, alerts and the server's log"] = "".join(
        [pages, *fleet.alerts, fleet.service.log.read_text()]
    ).encode()
    expect("leaks", [(name, word) for name, data in places.items() for word in words if word.encode() in data], [])


def reported_rates(fleet):
    """Sums the weekly reports, of which there are two if the fleet ran through a Sunday's midnight."""
    runs, crashed = Counter(), Counter()
    for (week,) in fleet.query("select distinct strftime(seen_at, '%G-W%V') from runs"):
        fleet.tflogs("report", "--week", week, "--out", fleet.folder / week)
        for row in csv.DictReader((fleet.folder / week / "rates.csv").read_text("utf-8-sig").splitlines()):
            runs[row["provider_version"]] += int(row["runs"])
            crashed[row["provider_version"]] += int(row["crashed_runs"])
    return [(version, runs[version], crashed[version]) for version in sorted(runs)]
