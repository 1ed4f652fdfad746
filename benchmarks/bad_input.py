"""Feeds `tflogs ingest` hostile input beside one good log, on Linux: python -m benchmarks.bad_input [NAME...]

Each case must end within the caps, keep the good log, and name the bad file if it refuses it.
"""

import gzip
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from benchmarks.ingest import COMMAND, SMALL_LOGS
from tests.support.written import begin, box, exited, record, relayed, started, trace

MAX_MEGABYTES, MAX_CPU_SECONDS = 800, 300
MEGABYTE = 1_000_000


def repeating(head, part, megabytes, opener=open):
    def write(path):
        block = part.encode() * max(MEGABYTE // len(part), 1)
        with opener(path, "wb") as file:
            file.write(head.encode())
            for _megabyte in range(megabytes):
                file.write(block)

    return write


def numbered(head, line, count):
    def write(path):
        with path.open("w") as file:
            file.write(head)
            file.writelines(map(line, range(count)))

    return write


def zip_bomb(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        repeating(begin(), "\n", 1000, lambda _path, _mode: archive.open("job.txt", "w"))(path)


def tiny_files(path):
    for number in range(1_000_000):
        if number % 1000 == 0:
            (folder := path / str(number // 1000)).mkdir(parents=True)
        (folder / str(number)).write_text("" if number % 2 else "x")


def word(number):
    return "".join(chr(ord("a") + int(digit)) for digit in str(number))


JSON_HEAD = '{"@level":"info","@message":"Terraform version: 1.9.8","@timestamp":"2026-03-02T10:00:00.000000Z"'
CASES = {
    "a line of 1 GB": repeating(begin(), "x", 1000),
    "a record of 200 MB": repeating(begin(), "  goes on\n", 200),
    "100 MB of empty lines": repeating(begin(), "\n", 100),
    "a gzip bomb": repeating(begin(), "\n", 1000, gzip.open),
    "a zip bomb": zip_bomb,
    "JSON nested a million deep": repeating(f'{JSON_HEAD}}}\n{JSON_HEAD},"a":', "[", 1),
    "100 MB of tiny JSON members": repeating("", JSON_HEAD + ',""' * 100_000 + "}\n", 100),
    "JSON members that never repeat": numbered(
        begin(),
        lambda n: JSON_HEAD.replace("version", "step") + "".join(f',"{key}":[{n}]' for key in "abcdefghij") + "}\n",
        300_000,
    ),
    "100 MB of fields": repeating(begin(), record("a:" + " tf_rpc=a ==" * 1000), 100),
    "a million tiny files": tiny_files,
    "a trace that never ends": repeating(begin() + started() + relayed(trace()), relayed("a.b(0x1)\n\t/a.go:1"), 200),
    "a console trace that never ends": repeating(begin() + trace(), "a.b(0x1)\n\t/a.go:1\n", 200),
    "times in the years 0 and 9999": numbered("", lambda n: begin().replace("2026", ("0000", "9999")[n]), 2),
    "runs in 3,000 months": numbered(
        "", lambda n: begin().replace("2026-03", f"{1980 + n // 12}-{n % 12 + 1:02}"), 3000
    ),
    "secret names without end": repeating(begin(), "the token: password=secret" * 4000 + "\n", 20),
    "failed commands without a folder": repeating(begin(), 'Failed to execute "' * 100_000 + "\n", 20),
    "YAML blocks without end": repeating(begin(), r"token: |\n\n\n password: >\n " * 4000 + "token: |\n a\n", 20),
    "100,000 plugins in one run": numbered(begin(), lambda n: started(n + 1) + exited(n + 1, "exit status 2"), 100_000),
    "20,000 providers in one run": numbered(begin(), lambda n: started(n + 1, name=word(n)), 20_000),
    "50,000 errors in one run": numbered(begin(), lambda n: box(word(n)) + record("next"), 50_000),
}


def limit_cpu():
    resource.setrlimit(resource.RLIMIT_CPU, (MAX_CPU_SECONDS, MAX_CPU_SECONDS))


def attempt(name, folder):
    bad, store, stderr = folder / "bad", folder / "store", folder / "stderr"
    CASES[name](bad)
    command = [COMMAND, "ingest", bad, SMALL_LOGS / "crashed-random-3.7.2.log", "--store", store, "--jobs", "1"]
    with (
        stderr.open("w") as errors,
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors, preexec_fn=limit_cpu) as process,
    ):
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    query = [COMMAND, "sql", "from runs where source like '%3.7.2.log'", "--store", store, "--format", "json"]
    with stderr.open() as errors:
        said = errors.readline().strip().replace(f"{folder}/", "")
    is_sound = (
        process.returncode == bool(said)
        and (not said or said.startswith("tflogs: bad"))
        and usage.ru_maxrss / 1024 < MAX_MEGABYTES
        and len(json.loads(subprocess.check_output(query))) == 1
    )
    figures = f"{usage.ru_utime + usage.ru_stime:.0f} s of CPU, {usage.ru_maxrss / 1024:.0f} MB"
    print(f"{'ok' if is_sound else 'FAILED'}: {name}: {figures}; {said or 'stored'}", flush=True)
    return is_sound


def main():
    results = []
    for name in (name for name in CASES if any(part in name for part in sys.argv[1:] or [""])):
        folder = Path(tempfile.mkdtemp())
        try:
            results.append(attempt(name, folder))
        finally:
            shutil.rmtree(folder)
    raise SystemExit(not all(results))


if __name__ == "__main__":
    main()
