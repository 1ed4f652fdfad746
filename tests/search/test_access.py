"""Logins, TLS and the import. The test builds of OpenSearch have no security plugin, so a stub hears the requests."""

import base64
import email
import hashlib
import hmac
import json
import re
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trustme

from tests.support import ROOT, tflogs

FILE = (ROOT / "dashboards" / "tflogs.ndjson").read_bytes()
IMPORTED = {"success": True, "successCount": FILE.count(b"\n")}


@contextmanager
def stub(answer=IMPORTED, status=200, tls=None):
    heard = []

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
            heard.append(self)
            chosen = {"tenants": {"ops": True, "audit": False}} if self.path.endswith("/authinfo") else answer
            self.send_response(status)
            self.send_header("content-type", "text/html" if isinstance(chosen, str) else "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(chosen).encode())

        do_GET = do_POST = respond

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True) if tls else server.socket
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}", heard
        finally:
            server.shutdown()
            thread.join()


def push(url, *options, status=0):
    return tflogs("dashboards", "push", "--url", url, *options, status=status)


def test_push_sends_the_committed_file():
    with stub() as (url, heard):
        assert f"{url}/base/app/dashboards#/view/tflogs-releases" in push(f"{url}/base/").stdout
    [request] = heard
    assert request.path == "/base/api/saved_objects/_import?overwrite=true"
    assert (request.headers["osd-xsrf"], request.headers["securitytenant"]) == ("true", "global")
    [content_type] = request.headers.get_all("content-type")
    [part] = email.message_from_bytes(f"content-type: {content_type}\n\n".encode() + request.body).get_payload()
    assert (part.get_param("name", header="content-disposition"), part.get_filename()) == ("file", "tflogs.ndjson")
    assert part.get_payload(decode=True) == FILE


def test_with_a_public_url_names_lead_to_the_pages():
    with stub() as (url, heard):
        push(url, "--public-url", "https://tflogs.example/ui/")
    objects = {(one["type"], one["id"]): one for one in map(json.loads, re.findall(rb"^\{.*", heard[0].body, re.M))}

    def link(table, field):
        formats = json.loads(objects["index-pattern", f"tflogs-{table}"]["attributes"]["fieldFormatMap"])
        return formats[field]["params"]["urlTemplate"].removeprefix("https://tflogs.example/ui")

    assert link("advisories", "last_run_id") == link("runs", "run_id") == "/runs/{{value}}"
    assert link("provider-runs", "provider_name") == "/providers/{{value}}"
    assert link("errors", "repository") == "/repositories/{{value}}"
    assert link("errors", "run_id").startswith("dashboards#/view/tflogs-run?")
    assert (
        "(https://tflogs.example/ui/)" in objects["visualization", "tflogs-releases-heading"]["attributes"]["visState"]
    )


CONFLICT = {"type": "search", "id": "tflogs-crashes", "error": {"type": "missing_references"}}


@pytest.mark.parametrize(
    ("answer", "status", "cause"),
    [
        ({**IMPORTED, "success": False, "errors": [CONFLICT]}, 200, "search tflogs-crashes: missing_references"),
        ({"success": True, "successCount": 1}, 200, "some objects are missing"),
        ({"cluster_name": "search"}, 200, "not the answer of Dashboards"),
        ("<html>Log in</html>", 200, "check the URL"),
        ("", 302, "HTTP 302"),
        ({"statusCode": 401, "error": "Unauthorized", "message": "Authentication Exception"}, 401, "HTTP 401"),
    ],
)
def test_a_failed_import_fails_the_command(answer, status, cause):
    with stub(answer, status) as (url, _heard):
        assert cause in push(url, status=1).stderr


def test_only_a_writable_tenant_is_imported_into():
    with stub() as (url, heard):
        for tenant in ("audit", "unknown"):
            assert repr(tenant) in push(url, "--tenant", tenant, status=1).stderr
        push(url, "--tenant", "ops")
    assert [request.headers["securitytenant"] for request in heard if request.command == "POST"] == ["ops"]


def test_settings_reach_the_commands_of_a_group(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TFLOGS_OPENSEARCH_PASSWORD", "pa:ss")
    with stub() as (url, heard):
        settings = f'opensearch-user = "ana"\n[dashboards]\nindex_prefix = "prod"\n[dashboards.push]\nurl = "{url}"\n'
        (tmp_path / "tflogs.toml").write_text(settings)
        tflogs("dashboards", "push")
    assert heard[0].headers["authorization"] == "Basic " + base64.b64encode(b"ana:pa:ss").decode()
    assert b"prod-events*" in heard[0].body
    assert b"tflogs-" not in heard[0].body
    (tmp_path / "tflogs.toml").write_text("[dashboards.check]\ntenant = 1\n")
    assert "'tenant' under [dashboards.check]" in tflogs("dashboards", "check", status=2).stderr


def test_a_private_ca_and_a_client_certificate(tmp_path, example_store):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    ours, options = authority.issue_cert("indexer.example"), []
    for name, pem in {"ca": authority.cert_pem, "cert": ours.cert_chain_pems[0], "key": ours.private_key_pem}.items():
        pem.write_to_path(tmp_path / name)
        options += [f"--opensearch-{name}", tmp_path / name]
    with stub(tls=context) as (url, heard):
        refused = tflogs("index", "--store", example_store, "--opensearch", url, *options[2:], status=1)
        assert "CERTIFICATE_VERIFY_FAILED" in refused.stderr
        push(url, *options[:2], status=1)
        assert not heard
        push(url, *options)


def signature(request, secret, scope, names):
    """As AWS documents it."""
    path, _, parameters = request.path.partition("?")
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    digest = hashlib.sha256(request.body).hexdigest()
    canonical = "\n".join([request.command, path, parameters, headers, names, digest])
    text = ["AWS4-HMAC-SHA256", request.headers["x-amz-date"], scope, hashlib.sha256(canonical.encode()).hexdigest()]
    key = f"AWS4{secret}".encode()
    for step in (*scope.split("/"), "\n".join(text)):
        key = hmac.digest(key, step.encode(), "sha256")
    return key.hex()


def test_requests_are_signed_for_aws(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "testkey")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "testsecret")
    with stub() as (url, heard):
        push(url, "--opensearch-aws-region", "eu-west-1")
    form = r"AWS4-HMAC-SHA256 Credential=testkey/(\d+/eu-west-1/es/aws4_request), SignedHeaders=(.+), Signature=(.+)"
    scope, names, signed = re.fullmatch(form, heard[0].headers["authorization"]).groups()
    assert signed == signature(heard[0], "testsecret", scope, names)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ({"error": {"type": "security_exception", "reason": "no permissions for []"}}, "no permissions for []"),
        ({"Message": "User: ana is not authorized to perform: es:ESHttpGet"}, "es:ESHttpGet"),
    ],
)
def test_a_refusal_names_the_request_and_its_permission_and_is_not_waited_out(example_store, answer, cause):
    with stub(answer, 403) as (url, heard):
        error = tflogs("index", "--store", example_store, "--opensearch", url, status=1).stderr
    assert f"{url}: GET /tflogs.*/_alias was refused: HTTP 403: " in error
    assert cause in error
    assert "It needs the index permission indices:admin/aliases/get; see the role in deploy/opensearch/" in error
    assert len(heard) == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--opensearch", "127.0.0.1:1"], "write the URL like"),
        (["--opensearch", "http://ana:hunter2@127.0.0.1:1"], "keep the login out"),
        (["--opensearch", "http://127.0.0.1:1", "--opensearch-password", "hunter2"], "go together"),
        (["--opensearch", "http://127.0.0.1:1", "--index-prefix", "tflogs-runs"], "no index prefix"),
        ([], "--opensearch"),
    ],
)
def test_wrong_usage(options, cause):
    error = tflogs("index", *options, status=2).stderr
    assert cause in error
    assert "hunter2" not in error
