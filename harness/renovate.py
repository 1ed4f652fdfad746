"""Real Renovate, and a provider registry on loopback for it to ask."""

import fcntl
import json
import os
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import conda

NODE, RENOVATE = "nodejs==24.16.0", "renovate@44.121.2"
# Its dependencies are taken as of this day, so that a release that is half published cannot break the install.
DEPENDENCIES_BEFORE = "2026-12-20"


def install():
    """Installs Renovate once per machine, and returns the command that starts it."""
    node = conda.install(NODE, dependencies=True) / "bin"
    prefix = conda.TOOLS / RENOVATE.replace("@", "-")
    with (conda.TOOLS / ".renovate.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".installed").exists():
            options = ["--ignore-scripts", "--omit=optional", "--no-audit", "--no-fund", "--no-update-notifier"]
            options.append(f"--before={DEPENDENCIES_BEFORE}")
            environment = os.environ | {"PATH": f"{node}{os.pathsep}{os.environ['PATH']}"}
            subprocess.run(
                [node / "npm", "install", "--prefix", prefix, *options, RENOVATE], env=environment, check=True
            )
            (prefix / ".installed").touch()
    return [node / "node", prefix / "node_modules/.bin/renovate"]


class Registry:
    """Answers the provider registry protocol for these versions, by `namespace/name`.

    It is also Renovate's proxy, and refuses all that it is asked as one. `refused` then shows any other host that
    Renovate tried to reach.
    """

    def __init__(self, providers, core_versions):
        self.refused, self.url = [], None
        self.answers = {
            "/.well-known/terraform.json": {"providers.v1": "/v1/providers/"},
            "/core.json": {"releases": [{"version": f"v{one}"} for one in core_versions]},
        }
        for name, versions in providers.items():
            self.answers[f"/v1/providers/{name}/versions"] = {"versions": [{"version": one} for one in versions]}

    @contextmanager
    def running(self):
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                if not self.path.startswith("/"):
                    registry.refused.append(self.path)
                body = json.dumps(registry.answers.get(self.path, {})).encode()
                self.send_response(200 if self.path in registry.answers else 404)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            do_CONNECT = do_POST = do_GET

            def log_message(self, *_):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            self.url = f"http://127.0.0.1:{server.server_port}"
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
            try:
                yield self
            finally:
                server.shutdown()


def planned_updates(folder, registry, host_rules=()):
    """Runs Renovate on a folder that has a `renovate.json`. Returns the versions it would propose, by dependency."""
    settings = {
        "platform": "local",
        "dryRun": "lookup",
        "baseDir": str(folder.with_name("renovate-work")),
        "hostRules": [
            *host_rules,
            {"matchHost": registry.url, "allowInternal": True},
            {"hostType": "github", "token": "unused"},  # without one, Terraform's own version is skipped
        ],
        # Terraform's own releases are listed by GitHub's API, for which a plain list stands in.
        "customDatasources": {"core": {"defaultRegistryUrlTemplate": f"{registry.url}/core.json"}},
        "packageRules": [
            {"matchDatasources": ["terraform-provider"], "registryUrls": [registry.url]},
            {"matchDatasources": ["github-releases"], "overrideDatasource": "custom.core"},
        ],
        "fetchChangeLogs": "off",
        "internalHostAccess": "block",
    }
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder.parent),
        "RENOVATE_CONFIG": json.dumps(settings),
        "LOG_LEVEL": "debug",
        "LOG_FORMAT": "json",
        "HTTP_PROXY": registry.url,
        "HTTPS_PROXY": registry.url,
        "NO_PROXY": "127.0.0.1",
    }
    done = subprocess.run(install(), cwd=folder, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr
    records = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    [found] = [one["config"] for one in records if one["msg"] == "packageFiles with updates"]
    # Rules can still disable an update that was found. This record names those that are left.
    [left] = [one["msg"].partition(": ")[2].split(", ") for one in records if "flattened updates found" in one["msg"]]
    dependencies = [one for files in found.values() for file in files for one in file["deps"] if one["depName"] in left]
    return {one["depName"]: [update["newVersion"] for update in one["updates"]] for one in dependencies}
