"""The CPU time of `tflogs index` beside that of OpenSearch, on the same documents: python -m benchmarks.indexing"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

from harness import opensearch

EXAMPLES = Path(__file__).parent.parent / "examples" / "logs"


def tflogs(*arguments):
    """Returns its result and its CPU seconds, start-up included."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "tflogs", *map(str, arguments), "--format", "json"]
    [result] = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return result, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def server_seconds(server):
    with urllib.request.urlopen(f"{server.url}/_nodes/stats/process") as answer:
        [node] = json.load(answer)["nodes"].values()
    return node["process"]["cpu"]["total_in_millis"] / 1000


def make_store(folder, copies):
    """The plain examples, each copy on another day and told apart by its first line."""
    (folder / "logs").mkdir()
    for copy in range(copies):
        for path in EXAMPLES.glob("*.log"):
            text = path.read_bytes().replace(b"2026-12-25", b"2026-11-%02d" % (copy % 28 + 1))
            (folder / "logs" / f"{copy}-{path.name}").write_bytes(b"job %d\n" % copy + text)
    tflogs("ingest", folder / "logs", "--store", folder / "store", "--label", "repository=acme/network")
    return folder / "store"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", help="default: one made of copies of the examples")
    parser.add_argument("--copies", type=int, default=150)
    parser.add_argument("--rounds", type=int, default=3, help="the first also pays for compiling OpenSearch's code")
    parser.add_argument("--version", default=opensearch.CURRENT)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, opensearch.server(options.version, "-Xms1g -Xmx1g") as server:
        store = options.store or make_store(Path(scratch), options.copies)
        print("round  documents  tflogs CPU s  OpenSearch CPU s  ratio")
        for number in range(1, options.rounds + 1):
            before = server_seconds(server)
            result, ours = tflogs("index", "--store", store, "--opensearch", server.url, "--index-prefix", f"r{number}")
            theirs = server_seconds(server) - before
            print(f"{number:5}  {result['sent']:9,}  {ours:12.1f}  {theirs:16.1f}  {ours / theirs:5.2f}", flush=True)


if __name__ == "__main__":
    main()
