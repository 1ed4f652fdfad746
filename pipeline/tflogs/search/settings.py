"""Where a cluster is, how to log in, and what goes into it."""

import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from tflogs.errors import UsageError

DEFAULT_PREFIX = "tflogs"
LEVELS = ("TRACE", "DEBUG", "INFO", "WARN", "ERROR")


@dataclass(frozen=True)
class Cluster:
    """The settings for one cluster. They are checked when it is made."""

    url: str
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    ca: str | None = None
    cert: str | None = None
    key: str | None = None
    aws_region: str | None = None
    prefix: str = DEFAULT_PREFIX
    level: str | None = None  # None keeps the floor that the indices have

    def __post_init__(self) -> None:
        # No message repeats the URL, which may hold a password.
        try:
            parts = urlsplit(self.url)
            is_url = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_url = False
        if not is_url:
            raise UsageError("that is no address of OpenSearch; write the URL like https://search.example:9200")
        if "@" in self.url:
            raise UsageError("keep the login out of the URL: set --opensearch-user and TFLOGS_OPENSEARCH_PASSWORD")
        if bool(self.user) != bool(self.password):
            raise UsageError("--opensearch-user and --opensearch-password go together")
        if self.user and self.aws_region:
            raise UsageError("log in with either --opensearch-user or --opensearch-aws-region")
        if self.key and not self.cert:
            raise UsageError("--opensearch-key needs --opensearch-cert")
        # With a dash or a dot, one prefix's patterns could match the indices of another.
        if not re.fullmatch(r"[a-z][a-z0-9]{0,39}", self.prefix):
            raise UsageError(f"{self.prefix!r} is no index prefix; use up to 40 small letters and digits")
