import tempfile
from pathlib import Path

import pytest

from tests.agent.run.support import Job
from tests.support.servers import http_server


@pytest.fixture
def job(tmp_path):
    """Its `to_spool` is a server that refuses the token, on which a job spends less time than on one that is down."""
    with http_server(lambda _request, _body: (401, b"")) as refusing, tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)  # `run` would not use a TMPDIR that other users cannot reach
        yield Job(tmp_path, Path(scratch), refusing)
