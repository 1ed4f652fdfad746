"""Writes the logs of a made-up fleet, one folder for each repository: python examples/fleet.py FOLDER

Each is a recorded example under another provider's name, slowed down and moved into the last eight whole weeks.
"""

import gzip
import random
import re
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

LOGS = Path(__file__).parent / "logs"
REPOSITORIES = ("network", "payments", "search", "storefront")
WEEKS = 8
HEALTHY = ["ok-random-3.1.0-1"] * 20 + ["ok-random-3.6.3-1"] * 6 + ["failed-random-3.6.3", "ok-trace-console"]
OLD_BUG, NEW_BUG = "crashed-random-3.7.2-shuffle", "crashed-random-3.7.2"
# A provider, its version, the first and last week of its use, and how many runs of each week end in which way.
RELEASES = [
    ("cloud", "4.1.0", 1, 5, {None: 25}),
    ("cloud", "4.2.0", 4, 8, {None: 24}),
    ("cloud", "4.3.0", 7, 8, {None: 36, NEW_BUG: 9}),
    ("dns", "1.8.2", 1, 8, {None: 15, OLD_BUG: 2}),
    ("dns", "1.9.0", 5, 8, {None: 22}),
    ("dns", "2.0.0", 8, 8, {NEW_BUG: 4}),
]
# Only this repository has taken that release so far, which gives an early advisory.
FIRST_TO_UPGRADE = {("dns", "2.0.0"): "network"}
# The examples were recorded with several tools. A crash that only one of them shows would be blamed on that.
CORE = "Terraform version: 1.9.8"
TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+Z")


def recorded(name):
    [path] = LOGS.glob(f"{name}.log*")
    return (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode()


def replayed(name, provider, version, start, slowdown):
    text = re.sub(r"(?:(?<=random_v)|(?<=random/))3\.\d\.\d", version, recorded(name))
    text = re.sub(r"(?:Terraform|OpenTofu) version: \S+", CORE, text)
    began = datetime.fromisoformat(TIME.search(text)[0])

    def later(time):
        return f"{start + (datetime.fromisoformat(time[0]) - began) * slowdown:%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z"

    return TIME.sub(later, text.replace("hashicorp/random", "example/random").replace("random", provider))


def main(folder):
    rng, today = random.Random(1), datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    first_monday = today - timedelta(days=today.weekday(), weeks=WEEKS)
    runs = [
        (provider, version, week, crash or rng.choice(HEALTHY))
        for provider, version, first, last, endings in RELEASES
        for week in range(first - 1, last)
        for crash, count in endings.items()
        for _ in range(count + rng.randint(-1, 1))
    ]
    for number, (provider, version, week, name) in enumerate(runs):
        start = first_monday + timedelta(weeks=week, days=rng.randrange(5), hours=rng.uniform(7, 19))
        repository = FIRST_TO_UPGRADE.get((provider, version)) or rng.choice(REPOSITORIES)
        path = folder / repository / f"{start:%Y%m%d-%H%M%S}-{number}.log"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(replayed(name, provider, version, start, rng.uniform(200, 600)), encoding="utf-8")
    print(f"Wrote {len(runs)} made-up logs to {folder}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
