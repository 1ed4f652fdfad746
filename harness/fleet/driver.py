"""Launches the fleet's jobs against a real server, and breaks things meanwhile."""

import json
import os
import resource
import shutil
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import urllib3

from harness import conda
from harness import terraform as tf
from harness.fleet.story import BAD, GATE, GOOD, SECRETS, Job, configuration
from harness.relay import relay
from harness.servers import eventually
from harness.service import COMMAND, Service
from tflogs.store.delta import DeltaStore
from tflogs.store.query import Database
from tflogs.tables import ENRICHED

PACKAGES = {"terraform": "terraform==1.9.8", "opentofu": "opentofu==1.11.5"}
TERRAGRUNT = "terragrunt==1.0.6"
JOBS_AT_ONCE = 3
PREFIX = "fleet"
WRITE_TOKEN, CHECK_TOKEN, READ_TOKEN = "for-sending", "for-asking", "for-reading"
# The repositories of two runners that are thrown away during an outage. One had sent the first half of its log.
CUT_OFF, NEVER_HEARD = "cut-off", "never-heard"
_IDLE_SECONDS = 20


class _Chat(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_arguments):
        pass


@contextmanager
def _chat():
    """Yields a webhook's URL, and the list of what is posted to it."""
    with HTTPServer(("127.0.0.1", 0), _Chat) as server:
        server.posts = []
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/hook", server.posts
        finally:
            server.shutdown()


class Fleet:
    def __init__(self, folder, cluster, stack):
        self.folder, self.cluster, self.is_cutting = folder, cluster, False
        self.index = ["--opensearch", cluster.url, "--index-prefix", PREFIX]
        webhook, self.alerts = stack.enter_context(_chat())
        options = ["--webhook", webhook, "--alert-seconds", "3", "--idle-timeout", str(_IDLE_SECONDS)]
        self.service = Service(folder, folder / "store", *self.index, *options)
        self.service.environment = {
            "TFLOGS_TOKEN": WRITE_TOKEN,
            "TFLOGS_CHECK_TOKEN": CHECK_TOKEN,
            "TFLOGS_READ_TOKEN": READ_TOKEN,
            "TFLOGS_PUBLIC_URL": self.service.url,
        }
        self.projects = {
            (tool, version): tf.Project(folder / f"{tool}-{version}", package, {"random": version}, tf.HEALTHY)
            for tool, package in PACKAGES.items()
            for version in (GOOD, BAD)
        }
        self.terragrunt = conda.install(TERRAGRUNT) / "bin" / "terragrunt"
        self.serving = stack.enter_context(ExitStack())
        self.serving.enter_context(self.service.running())
        self.relay = stack.enter_context(relay(self.service.url, lambda: self.is_cutting))

    def check_out(self, job, *, waits=False):
        """Returns a new folder with the job's repository, as a runner makes one."""
        place, project = Path(tempfile.mkdtemp(dir=self.folder)), self._project(job)
        (place / ".git").mkdir()
        for name, outcome in job.stacks.items():
            (stack := place / name).mkdir(exist_ok=True)
            (stack / "main.tf").write_text(configuration(outcome, waits=waits))
            shutil.copy(project.folder / ".terraform.lock.hcl", stack)
            if job.tool == "terragrunt":
                (stack / "terragrunt.hcl").touch()
            else:
                (stack / ".terraform").symlink_to(project.folder / ".terraform")
        return place

    def _project(self, job):
        return self.projects[job.tool.replace("terragrunt", "terraform"), job.version]

    def launch(self, job, place=None, state="state"):
        """Runs the job to its end. Most share one spool, as the jobs of a lasting runner do."""
        project = self._project(job)
        command = [project.binary.name, "apply", "-auto-approve"]
        if job.tool == "terragrunt":
            command = [self.terragrunt, "run", "--all", "--non-interactive", "--tf-path", "terraform", "apply"]
        done = subprocess.run(
            [*COMMAND, "run", *self._shipping(state), "--label", f"repository={job.repository}", "--", *command],
            cwd=place or self.check_out(job),
            env=project.environment | SECRETS | {"TFLOGS_TOKEN": WRITE_TOKEN},
            capture_output=True,
            text=True,
        )
        assert done.returncode == job.exit_code, done.stderr
        assert done.stderr.count("tflogs: warning") <= 1, done.stderr
        assert all(secret in done.stdout for secret in SECRETS.values()), done.stdout

    def _shipping(self, state):
        return ["--server", self.relay.url, "--state", self.folder / state]

    def lose_two_runners(self):
        """Both crash on the bad release while the server is down, and their spools are deleted."""
        cut_off, never_heard = (Job(name, "terraform", BAD, "crashed") for name in (CUT_OFF, NEVER_HEARD))
        os.mkfifo(gate := (place := self.check_out(cut_off, waits=True)) / GATE)
        has_begun = f"select 1 from provider_runs join runs using (run_id) where repository = '{CUT_OFF}'"
        with ThreadPoolExecutor(1) as pool, ExitStack() as outage:
            waiting = pool.submit(self.launch, cut_off, place, CUT_OFF)
            try:
                eventually(lambda: time.sleep(1) or self.query(has_begun), 120, "the first half of a log")
                outage.enter_context(self.server_killed())
            finally:
                gate.write_text("go on\n")
            self.launch(never_heard, state=NEVER_HEARD)
            waiting.result()
            for state in (CUT_OFF, NEVER_HEARD):
                shutil.rmtree(self.folder / state)

    @contextmanager
    def server_killed(self):
        assert self.service.process.poll() is None, self.service.log.read_text()
        self.serving.close()
        yield
        self.serving.enter_context(self.service.running())

    @contextmanager
    def opensearch_stopped(self):
        self.cluster.stop()
        yield
        self.cluster.start()

    def opensearch_frozen(self):
        return self.cluster.frozen()

    @contextmanager
    def connections_cut(self):
        self.is_cutting = True
        yield
        self.is_cutting = False

    @contextmanager
    def disk_full(self):
        """For the server alone: each of its writes to a file fails."""
        pid = self.service.process.pid
        limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, limits[1]))
        yield
        resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)

    def work(self, jobs, faults, dice):
        """The jobs go in turns. Each turn meets one fault, which begins and ends at a random moment."""
        with ThreadPoolExecutor(JOBS_AT_ONCE) as pool:
            for number, name in enumerate(faults):
                if number == len(faults) - 1:
                    self.lose_two_runners()
                start, end = (len(jobs) * turn // len(faults) for turn in (number, number + 1))
                turn = [pool.submit(self.launch, job) for job in jobs[start:end]]
                time.sleep(dice.uniform(0, 3))
                with getattr(self, name)():
                    time.sleep(dice.uniform(1, 6))
                for job in turn:
                    job.result()
        self.tflogs("collect", "--once", *self._shipping("state"), token=WRITE_TOKEN)

    def tflogs(self, *arguments, token=""):
        environment = os.environ | {"TFLOGS_TOKEN": token, "TFLOGS_STORE": str(self.service.store)}
        return subprocess.run([*COMMAND, *arguments], env=environment, check=True, stdout=subprocess.PIPE).stdout

    def rows(self, *arguments, token=""):
        return json.loads(self.tflogs(*arguments, "--format", "json", token=token))

    def query(self, sql):
        return [tuple(row.values()) for row in Database(DeltaStore.existing(self.service.store)).read(sql).to_pylist()]

    def indexed(self):
        urls = {table.name: f"{self.cluster.url}/{PREFIX}-{table.name}*/_count" for table in ENRICHED}
        return {name: urllib3.request("GET", url).json().get("count") for name, url in urls.items()}

    def settle(self):
        """The server catches up by itself. Returns the number of rows in each table."""
        still_open = "select 1 from runs where uncounted_reason = 'open'"
        eventually(
            lambda: time.sleep(1) or (self.service.is_in_sync() and not self.query(still_open)), 300, "all ended"
        )
        stored = {table.name: self.query(f"select count(*) from {table.name}")[0][0] for table in ENRICHED}
        eventually(lambda: time.sleep(1) or self.indexed() == stored, 300, f"OpenSearch having {stored}")
        return stored
