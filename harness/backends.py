"""The services that real providers talk to, on loopback: Kubernetes, Vault, and a stand-in for web APIs."""

import json
import os
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme
import urllib3

from harness import conda
from harness.servers import answers, free_port, running


@contextmanager
def kubernetes(folder, token):
    """Runs etcd and an API server, and yields the server's URL and the file of its certificate's authority."""
    etcd = conda.install("etcd==3.4.16") / "bin/etcd"
    api_server = conda.install("kubernetes-server==1.34.3") / "bin/kube-apiserver"
    authority, key = trustme.CA(), folder / "server.pem"
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(key)
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    clients, peers, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    url = f"https://127.0.0.1:{port}"
    etcd_options = {
        "data-dir": folder / "etcd",
        "listen-client-urls": clients,
        "advertise-client-urls": clients,
        "listen-peer-urls": peers,
        "initial-advertise-peer-urls": peers,
        "initial-cluster": f"default={peers}",
    }
    api_options = {
        "etcd-servers": clients,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": port,
        "endpoint-reconciler-type": "none",
        "tls-cert-file": key,
        "tls-private-key-file": key,
        "token-auth-file": folder / "tokens.csv",
        "service-account-issuer": url,
        "service-account-key-file": key,
        "service-account-signing-key-file": key,
    }

    def is_ready():
        client = urllib3.PoolManager(ca_certs=str(folder / "ca.pem"), headers={"Authorization": f"Bearer {token}"})
        with client, suppress(urllib3.exceptions.HTTPError):
            return client.request("GET", f"{url}/api/v1/namespaces/default", retries=False).status == 200

    with (
        running([etcd, *_options(etcd_options)], folder / "etcd.log", lambda: answers(f"{clients}/health")),
        running([api_server, *_options(api_options)], folder / "kubernetes.log", is_ready),
    ):
        yield url, folder / "ca.pem"


def _options(options):
    return [f"--{name}={value}" for name, value in options.items()]


@contextmanager
def vault(folder, token):
    """Runs Vault in development mode, and yields its URL."""
    address = f"127.0.0.1:{free_port()}"
    command = [conda.install("vault==2.0.1") / "bin/vault", "server", "-dev", "-dev-no-store-token"]
    environment = {
        "PATH": os.defpath,
        "HOME": str(folder),
        "VAULT_DEV_LISTEN_ADDRESS": address,
        "VAULT_DEV_ROOT_TOKEN_ID": token,
        "DBUS_SESSION_BUS_ADDRESS": "/dev/null",  # or one of its libraries starts a session bus
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    log = folder / "vault.log"
    with running(command, log, lambda: "Root Token" in log.read_text(), env=environment):
        yield f"http://{address}"


class _Answering(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        name = self.headers.get("X-Amz-Target", self.path).rpartition(".")[2]
        status, answer = self.server.answers.get(name, (404, {}))
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST

    def log_message(self, *_arguments):
        pass


@contextmanager
def web_api(answers):
    """Yields the URL of a server that gives a status and a JSON body for each path or AWS operation in `answers`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Answering) as server:
        server.answers = answers
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
