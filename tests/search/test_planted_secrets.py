"""Plants secrets in real runs of real providers, and looks for them in every place that a log reaches."""

import base64
import json
import re
import subprocess
from pathlib import Path

import pytest

from harness import backends
from harness.relay import relay
from harness.service import Service
from harness.terraform import Project
from tests.support import COMMAND, pick, query, stored_bytes, tflogs
from tflogs.agent.spool import Spool
from tflogs.tables import ENRICHED
from tflogs.wire.protocol import unpack

PROVIDERS = {
    "aws": "5.100.0",
    "external": "2.4.0",
    "helm": "3.1.2",
    "http": "3.6.0",
    "kubernetes": "3.1.0",
    "vault": "5.9.0",
}
LEVELS = ("DEBUG", "TRACE", "JSON")
TEMPLATE = Path(__file__).with_name("planted_secrets.tf").read_text()
# They are short and readable, so that no rule finds them by their shape or their entropy.
NAMES = sorted({*re.findall(r"(?<!Each )PLANTED_(\w+)", TEMPLATE), "stored", "piece", "answer"})
SECRETS = {name: f"Maple{number + 10}Harbor" for number, name in enumerate(NAMES)}
CHART = {
    "Chart.yaml": "apiVersion: v2\nname: app\nversion: 1.0.0\n",
    "templates/secret.yaml": "apiVersion: v1\nkind: Secret\nmetadata:\n  name: helm-{{ .Release.Name }}\n"
    "stringData:\n  login: {{ .Values.login }}\n  other: {{ .Values.other }}\n",
}
ANSWERS = {
    "GetSecretValue": (200, {"ARN": "app", "VersionId": "1", "CreatedDate": 1, "SecretString": SECRETS["stored"]}),
    # Terraform logs so long a record in pieces.
    "GetParameter": (200, {"Parameter": {"Name": "app", "Value": f"{SECRETS['piece']} " * 6000}}),
    "PutParameter": (400, {"__type": "AccessDeniedException", "message": "not authorized"}),
    f"/login?code={SECRETS['query']}": (200, {"session": SECRETS["answer"]}),
}


def found_in(data):
    """Returns the names of the secrets that are in the data, as they are, in base64 or as a Go list of bytes."""
    found = set()
    for name, secret in SECRETS.items():
        plain = secret.encode()
        shifted = [base64.b64encode(b"\0" * shift + plain)[4:16] for shift in range(3)]
        lists = [" ".join(map(str, plain)).encode(), ", ".join(map(hex, plain)).encode()]
        if any(form in data for form in (plain, *shifted, *lists)):
            found.add(name)
    return found


@pytest.fixture
def applied(tmp_path, nowhere):
    """Applies the configuration at each level while the server is down. Returns the logs that the job kept."""
    configuration = re.sub(r"PLANTED_(\w+)", lambda name: SECRETS.get(name[1], name[0]), TEMPLATE)
    project = Project(tmp_path / "project", "terraform==1.15.5", PROVIDERS, configuration)
    (project.folder / "chart/templates").mkdir(parents=True)
    for name, text in CHART.items():
        (project.folder / "chart" / name).write_text(text)
    with (
        backends.kubernetes(tmp_path, SECRETS["cluster"]) as (cluster, cluster_ca),
        backends.vault(tmp_path, SECRETS["root"]) as vault,
        backends.web_api(ANSWERS) as api,
    ):
        for level in LEVELS:
            given = {"level": level.lower(), "api": api, "vault": vault, "cluster": cluster, "cluster_ca": cluster_ca}
            environment = project.environment | {f"TF_VAR_{name}": str(value) for name, value in given.items()}
            environment |= {"TF_LOG": level, "TF_LOG_PATH": str(tmp_path / f"{level}.log"), "AWS_ENDPOINT_URL": api}
            run = [*COMMAND, "run", "--server", nowhere, "--state", tmp_path / "state", "--"]
            apply = ["terraform", "apply", "-auto-approve", "-no-color", f"-state={level}.tfstate"]
            job = subprocess.run([*run, *apply], cwd=project.folder, env=environment, capture_output=True, text=True)
            assert job.stdout.count("Creation complete") == 6, job.stderr[-3000:]
    return {level: (tmp_path / f"{level}.log").read_bytes() for level in LEVELS}


def test_no_secret_of_a_real_provider_gets_anywhere(applied, indices, tmp_path, store):
    for log in applied.values():
        assert found_in(log) >= {"secret", "map", "set", "stored", "parameter", "piece", "query"}

    spool = Spool(tmp_path / "state")
    places = {"spool": b"".join(repr(unpack(spool.body(*key))).encode() for key in spool.waiting())}
    spool.close()
    with Service(tmp_path, store).running() as service, relay(service.url) as between:
        tflogs("collect", "--once", "--state", tmp_path / "state", "--server", between.url)
        service.stop()
    places["traffic"] = b"".join(repr(unpack(body)).encode() for body in between.bodies)
    places["server's log"] = service.log.read_bytes()
    # The same logs from files, which no collector has seen.
    tflogs("ingest", *(tmp_path / f"{level}.log" for level in LEVELS), "--store", tmp_path / "from-files")
    places["store"], places["store of files"] = stored_bytes(store), stored_bytes(tmp_path / "from-files")
    indices.index()
    places["OpenSearch"] = json.dumps([indices.documents(table.name) for table in ENRICHED]).encode()
    explained = [tflogs("explain", run["run_id"], "--store", store) for run in query(store, "select run_id from runs")]
    explained += [tflogs("explain", tmp_path / f"{level}.log") for level in LEVELS]
    places["explain"] = "".join(result.output for result in explained).encode()

    assert [(place, name) for place, data in places.items() for name in found_in(data)] == []
    assert all(b"AccessDeniedException" in data for place, data in places.items() if place != "server's log")
    counted = query(store, "select provider, count(*) n from provider_runs where counted group by 1 order by 1")
    assert pick(counted, "provider", "n") == [(provider, len(LEVELS)) for provider in PROVIDERS]
