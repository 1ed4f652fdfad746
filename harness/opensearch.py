"""A real OpenSearch server, which a test can stop and start again."""

import os
import shutil
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness import conda
from harness.servers import answers, free_port, running

CURRENT, OLDEST = "3.5.0", "2.19.1"
NOBODY = 65534
# For a short life: the quick compiler alone halves the time to start.
QUICK_JVM = "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1"


class Server:
    """Its address and its data outlast `stop`."""

    def __init__(self, folder, version, java_options):
        self._prefix = conda.install(f"opensearch=={version}", "openjdk=21", dependencies=True)
        self._folder, self._java_options, self._running = folder, java_options, ExitStack()
        self._home = self._prefix / "libexec" / "opensearch"
        port = free_port()
        self.url, self.pid = f"http://127.0.0.1:{port}", None
        (self._home / "plugins").mkdir(exist_ok=True)
        for name in ("config", "data", "logs", "tmp"):
            (folder / name).mkdir()
        shutil.copy(self._home / "config" / "log4j2.properties", folder / "config")
        jvm_options = (self._home / "config" / "jvm.options").read_text()
        jvm_options = jvm_options.replace("logs/", f"{folder}/logs/").replace("Path=data", f"Path={folder}/data")
        (folder / "config" / "jvm.options").write_text(jvm_options)
        (folder / "config" / "opensearch.yml").write_text(
            f"discovery.type: single-node\nnetwork.host: 127.0.0.1\nhttp.port: {port}\ntransport.port: 0\n"
            f"path.data: {folder}/data\npath.logs: {folder}/logs\n"
            "cluster.routing.allocation.disk.threshold_enabled: false\n"
        )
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
            lambda: answers(f"{self.url}/_cluster/health?wait_for_status=yellow&timeout=1s"),
            patience=300,
            env=environment,
            cwd=self._folder,
            **self._user,
        )
        self.pid = self._running.enter_context(process).pid

    def stop(self):
        """Without warning, as in a power cut."""
        self._running.close()


@contextmanager
def server(version=CURRENT, java_options=QUICK_JVM):
    # Not in pytest's folders, which the server's user cannot enter.
    with tempfile.TemporaryDirectory(prefix="tflogs-opensearch-") as folder:
        instance = Server(Path(folder), version, java_options)
        try:
            instance.start()
            yield instance
        finally:
            instance.stop()
