"""What a server's requests to S3 cost in a month, idle and with some runners: python -m benchmarks.s3_requests

The requests go to MinIO, and are read from its own counters. The runners are those of `benchmarks.runners`: each sends
a chunk every two seconds, and ends its log when the measurement ends.
"""

import argparse
import os
import tempfile
import time
from collections import Counter
from pathlib import Path

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.runners import DEFAULT_LOG, SECONDS_BETWEEN_CHUNKS, packed_chunks, run_fleet, sample
from harness import s3
from harness.service import Service

# Dollars for one request to S3 Standard, by the first word of its name. Deletes are free.
PRICES = {"Get": 4e-7, "Head": 4e-7, "Delete": 0}
PRICE_OF_THE_OTHERS = 5e-6
SECONDS_IN_A_MONTH = 30 * 86_400


def requests_so_far(endpoint):
    text = urllib3.request("GET", f"{endpoint}/minio/metrics/v3/api/requests").data.decode()
    samples = (one for family in text_string_to_metric_families(text) for one in family.samples)
    return Counter({one.labels["name"]: one.value for one in samples if one.name == "minio_api_requests_total"})


def price_of(request):
    return next((price for word, price in PRICES.items() if request.startswith(word)), PRICE_OF_THE_OTHERS)


def measure(name, endpoint, work):
    """Prints the cost of a month like the time that `work` takes."""
    before, started = requests_so_far(endpoint), time.monotonic()
    work()
    requests, seconds = requests_so_far(endpoint) - before, time.monotonic() - started
    dollars = sum(price_of(request) * count for request, count in requests.items()) * SECONDS_IN_A_MONTH / seconds
    rates = ", ".join(f"{request} {count / seconds:.2f}" for request, count in requests.most_common())
    print(f"{name}: ${dollars:.0f} a month; each second {rates}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runners", type=int, default=20)
    parser.add_argument("--seconds", type=int, default=120, help="of each measurement")
    options = parser.parse_args()
    text = sample(DEFAULT_LOG, 100_000)
    logs = [packed_chunks(one, text, options.seconds // SECONDS_BETWEEN_CHUNKS) for one in range(options.runners)]
    os.environ["MINIO_PROMETHEUS_AUTH_TYPE"] = "public"
    with tempfile.TemporaryDirectory() as scratch, s3.server(Path(scratch)) as environment:
        endpoint = environment["AWS_ENDPOINT_URL"]
        with Service(Path(scratch), f"s3://{s3.BUCKET}/store", environment=environment).running() as service:
            run_fleet(service, [packed_chunks(-1, text, 1)], 0)
            time.sleep(45)  # the first round of each scheduled job is not typical
            measure("idle", endpoint, lambda: time.sleep(options.seconds))
            measure(f"{options.runners} runners", endpoint, lambda: run_fleet(service, logs, SECONDS_BETWEEN_CHUNKS))


if __name__ == "__main__":
    main()
