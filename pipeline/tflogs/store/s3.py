"""Leads the three libraries that talk to S3 to one endpoint and region. Left alone, each reads other settings."""

import os
import threading
from typing import Any

from pyarrow import fs

from tflogs.errors import UsageError

_KEYS = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
_REGION = "the bucket is in another region; set AWS_REGION to its own"
# By S3's error code.
_CAUSES = {
    "NoSuchBucket": "the bucket does not exist; make it, or correct its name",
    "InvalidBucketName": "that is no name of a bucket",
    "InvalidAccessKeyId": f"S3 does not know the access key; {_KEYS}",
    "SignatureDoesNotMatch": f"the secret key is wrong; {_KEYS}",
    "ExpiredToken": "the AWS session has expired; sign in again",
    "AccessDenied": "access is denied; let this login list the bucket, and get, put and delete under the prefix",
    "RequestTimeTooSkewed": "this machine's clock differs too much from that of S3; set it",
    "PermanentRedirect": _REGION,
    "AuthorizationHeaderMalformed": _REGION,
}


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
        from botocore.exceptions import BotoCoreError, ClientError

        bucket, _, key = path.partition("/")
        try:
            self._botocore().delete_object(Bucket=bucket, Key=key)
        except (BotoCoreError, ClientError) as error:
            raise OSError(f"cannot delete s3://{path}: {error}") from error

    def why_unreadable(self, path: str) -> str | None:
        """Returns the cause and its remedy, if S3 names one for `bucket/key` other than that the key is missing.

        pyarrow asks with HEAD, whose answer has no error code, and takes a missing bucket for a missing key.
        """
        from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

        bucket, _, key = path.partition("/")
        try:
            self._botocore().get_object(Bucket=bucket, Key=key)["Body"].close()
        except ClientError as error:
            return _CAUSES.get(error.response.get("Error", {}).get("Code"))
        except NoCredentialsError:
            return f"there are no AWS credentials; {_KEYS}"
        except (BotoCoreError, ValueError):  # no answer, or an endpoint that is no URL
            pass
        return None

    def _botocore(self) -> Any:
        from botocore.config import Config

        with self._client_lock:
            self._client = self._client or self._session.create_client(
                "s3",
                region_name=self.region,
                endpoint_url=self.endpoint,
                config=Config(max_pool_connections=self.REQUESTS_AT_ONCE, retries={"mode": "standard"}),
            )
        return self._client
