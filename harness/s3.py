"""A real S3 server."""

import os
from contextlib import contextmanager

from pyarrow import fs

from harness import conda
from harness.servers import answers, free_port, running

BUCKET = "tflogs"


@contextmanager
def server(folder):
    """Yields the environment variables that lead a client to it."""
    address, key, secret = f"127.0.0.1:{free_port()}", "testkey", "testsecret"
    minio = conda.install("minio-server") / "bin" / "minio"
    quiet = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
    with running(
        [minio, "server", folder / "data", "--address", address, "--certs-dir", folder / "certs"],
        folder / "minio.log",
        lambda: answers(f"http://{address}/minio/health/cluster"),
        env={**os.environ, **quiet, "MINIO_ROOT_USER": key, "MINIO_ROOT_PASSWORD": secret},
    ):
        client = fs.S3FileSystem(
            access_key=key,
            secret_key=secret,
            region="us-east-1",
            endpoint_override=f"http://{address}",
            allow_bucket_creation=True,
        )
        client.create_dir(BUCKET)
        yield {
            "AWS_ENDPOINT_URL": f"http://{address}",
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
