"""Times redaction and enrichment of one log, clean and in each saved form: python -m benchmarks.saved_forms"""

import time

from benchmarks.shapes import resources
from tests.support import saving
from tflogs.enrich.enricher import Enricher, Source
from tflogs.load.inputs import CHUNK_BYTES
from tflogs.redact.policy import Policy
from tflogs.redact.redactor import Redactor

ROUNDS = 3
FORMS = {
    "clean": str,
    "CRLF": lambda text: text + "\r",
    "GitHub Actions": lambda text: "2026-01-02T03:04:05.1234567Z " + text,
    "GitLab": saving.gitlab,
    "Kubernetes": saving.cri,
    "Docker": saving.docker,
    "Terragrunt": lambda text: "03:04:05.123 STDERR [vpc] tofu: " + text,
}


def cpu_seconds(log):
    start = time.process_time()
    redactor, enricher = Redactor(Policy()), Enricher(Source("s", "job.log", {}, 0))
    for offset in range(0, len(log), CHUNK_BYTES):
        enricher.feed(redactor.feed(log[offset : offset + CHUNK_BYTES]))
    enricher.finish(redactor.finish())
    return time.process_time() - start


def main():
    log = "".join(resources(2)).encode()
    times = {name: min(map(cpu_seconds, [saving.saved(form, log)] * ROUNDS)) for name, form in FORMS.items()}
    for name, seconds in times.items():
        print(
            f"{name}: {len(log) / seconds / 1e6:.0f} MB of log a second, {seconds / times['clean']:.1f} times as long"
        )


if __name__ == "__main__":
    main()
