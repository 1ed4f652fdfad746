"""Leads the three libraries that talk to S3 to one endpoint and region. Left alone, each reads other settings."""

import os
import threading
from typing import Any

from pyarrow import fs

from tflogs.errors import UsageError


class S3Settings:
    """The endpoint and the region, found by the rules of AWS's own tools."""

    REQUESTS_AT_ONCE = 16

    def __init__(self) -> None:
        from botocore.configprovider import ConfiguredEndpointProvider
        from botocore.exceptions import BotoCoreError
        from botocore.session import Session

        self._session = session = Session()
        try:
            self.endpoint = ConfiguredEndpointProvider(session.full_config, session.get_scoped_config(), "s3").provide()
            self.region = os.environ.get("AWS_REGION") or session.get_config_variable("region")
        except BotoCoreError as error:
            raise UsageError(f"the AWS settings: {error}") from None
        self._client: Any = None
        self._client_lock = threading.Lock()

    def filesystem(self) -> fs.FileSystem:
        """Returns pyarrow's client. With a delayed open, a small file is one PUT and not a multipart upload."""
        return fs.S3FileSystem(endpoint_override=self.endpoint, region=self.region, allow_delayed_open=True)

    def delta_options(self) -> dict[str, str]:
        """Returns the storage options for deltalake."""
        options = {"AWS_REGION": self.region} if self.region else {}
        if self.endpoint:
            options |= {"AWS_ENDPOINT_URL": self.endpoint, "AWS_ALLOW_HTTP": "true"}
            if not os.environ.get("AWS_ACCESS_KEY_ID"):  # with an endpoint, the library reads no profile unless told to
                options["AWS_FORCE_CREDENTIAL_LOAD"] = "true"
        return options

    def delete(self, path: str) -> None:
        """Deletes `bucket/key`. That is free, while pyarrow would also pay for a HEAD and a PUT of a folder marker."""
        from botocore.config import Config
        from botocore.exceptions import BotoCoreError, ClientError

        bucket, _, key = path.partition("/")
        try:
            with self._client_lock:
                self._client = self._client or self._session.create_client(
                    "s3",
                    region_name=self.region,
                    endpoint_url=self.endpoint,
                    config=Config(max_pool_connections=self.REQUESTS_AT_ONCE, retries={"mode": "standard"}),
                )
            self._client.delete_object(Bucket=bucket, Key=key)
        except (BotoCoreError, ClientError) as error:
            raise OSError(f"cannot delete s3://{path}: {error}") from error
