"""A real OpenSearch server, from conda-forge or else in Docker, which a test can stop and start again."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness import conda
from harness.servers import answers, free_port, running

CURRENT, OLDEST = "3.5.0", "2.19.1"
NOBODY = 65534
# For a short life: the quick compiler alone halves the time to start.
QUICK_JVM = "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1"
SETTINGS = {
    "discovery.type": "single-node",
    "cluster.routing.allocation.disk.threshold_enabled": "false",
    "node.attr.zone": "a",
}
START_SECONDS = 600


def is_up(url):
    return answers(f"{url}/_cluster/health?wait_for_status=yellow&timeout=1s")


class Server:
    """Its address and its data outlast `stop`."""

    def __init__(self, folder, version, java_options):
        self._prefix = conda.install(f"opensearch=={version}", "openjdk=21", dependencies=True)
        self._folder, self._java_options, self._running = folder, java_options, ExitStack()
        self._home = self._prefix / "libexec" / "opensearch"
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        (self._home / "plugins").mkdir(exist_ok=True)
        for name in ("config", "data", "logs", "snapshots", "tmp"):
            (folder / name).mkdir()
        shutil.copy(self._home / "config" / "log4j2.properties", folder / "config")
        jvm_options = (self._home / "config" / "jvm.options").read_text()
        jvm_options = jvm_options.replace("logs/", f"{folder}/logs/").replace("Path=data", f"Path={folder}/data")
        (folder / "config" / "jvm.options").write_text(jvm_options)
        settings = SETTINGS | {"network.host": "127.0.0.1", "http.port": port, "transport.port": 0}
        settings |= {"path.data": folder / "data", "path.logs": folder / "logs", "path.repo": folder / "snapshots"}
        (folder / "config" / "opensearch.yml").write_text("".join(f"{key}: {to}\n" for key, to in settings.items()))
        # It refuses to run as root.
        self._user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.getuid() == 0 else {}
        for path in (folder, *folder.rglob("*")) if self._user else ():
            os.chown(path, NOBODY, NOBODY)

    def start(self):
        environment = {
            "PATH": os.environ["PATH"],
            "OPENSEARCH_JAVA_HOME": f"{self._prefix}/lib/jvm",
            "OPENSEARCH_PATH_CONF": f"{self._folder}/config",
            "OPENSEARCH_TMPDIR": f"{self._folder}/tmp",
            "OPENSEARCH_JAVA_OPTS": self._java_options,
        }
        process = running(
            [self._home / "bin" / "opensearch"],
            self._folder / "out.log",
            lambda: is_up(self.url),
            START_SECONDS,
            env=environment,
            cwd=self._folder,
            **self._user,
        )
        self._process = self._running.enter_context(process)

    def stop(self):
        """Without warning, as in a power cut."""
        self._running.close()

    @contextmanager
    def frozen(self):
        """It takes connections and answers none."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def remove(self):
        self.stop()


class Container:
    """The same from the official image."""

    def __init__(self, folder, version, java_options):
        port = free_port()
        self.url, self._log, self._running = f"http://127.0.0.1:{port}", folder / "out.log", ExitStack()
        environment = SETTINGS | dict.fromkeys(("DISABLE_SECURITY_PLUGIN", "DISABLE_INSTALL_DEMO_CONFIG"), "true")
        environment |= {"OPENSEARCH_JAVA_OPTS": java_options, "path.repo": "/usr/share/opensearch/data/snapshots"}
        options = [f"--publish=127.0.0.1:{port}:9200", *(f"--env={key}={to}" for key, to in environment.items())]
        self._id = docker("create", *options, f"opensearchproject/opensearch:{version}").strip()

    def start(self):
        command = ["docker", "start", "--attach", self._id]
        self._running.enter_context(running(command, self._log, lambda: is_up(self.url), START_SECONDS))

    def stop(self):
        with self._running:
            docker("kill", self._id)

    @contextmanager
    def frozen(self):
        docker("pause", self._id)
        try:
            yield
        finally:
            docker("unpause", self._id)

    def remove(self):
        with self._running:
            docker("rm", "--force", "--volumes", self._id)


def docker(*arguments):
    return subprocess.run(["docker", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def install(folder, version, java_options):
    conda.need_program("OpenSearch")
    try:
        return Server(folder, version, java_options)
    except conda.UnavailableError:
        if not shutil.which("docker") or subprocess.run(["docker", "info"], capture_output=True).returncode:
            raise conda.UnavailableError("micromamba or a running Docker is needed to install OpenSearch") from None
        return Container(folder, version, java_options)


@contextmanager
def server(version=CURRENT, java_options=QUICK_JVM):
    # Not in pytest's folders, which the server's user cannot enter.
    with tempfile.TemporaryDirectory(prefix="tflogs-opensearch-") as folder:
        instance = install(Path(folder), version, java_options)
        try:
            instance.start()
            yield instance
        finally:
            instance.remove()
