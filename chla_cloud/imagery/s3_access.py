"""How to reach an S3 bucket directly, from the settings that GDAL would use for it."""

import configparser
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from obstore.store import S3Config, S3Credential

KEY_NAMES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
UNDERSTOOD = {
    *KEY_NAMES,
    *("AWS_NO_SIGN_REQUEST", "AWS_REQUEST_PAYER", "AWS_REGION", "AWS_DEFAULT_REGION"),
    *("AWS_S3_ENDPOINT", "AWS_HTTPS", "AWS_VIRTUAL_HOSTING"),
}
# With one of these, a pod or a container has a role whose keys obstore gets for itself.
ROLE_VARIABLES = (
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
)


@dataclass(frozen=True, repr=False)
class Keys:
    id: str
    secret: str
    token: str | None

    def credential(self) -> "S3Credential":
        return {
            "access_key_id": self.id,
            "secret_access_key": self.secret,
            "token": self.token,
            "expires_at": None,
        }


@dataclass(frozen=True)
class S3Access:
    bucket: str
    endpoint: str
    region: str
    is_virtual_host: bool
    is_public: bool
    requester_pays: bool
    keys: Keys | None

    def config(self) -> "S3Config":
        """Whole, because obstore would fill a gap from the environment, which may describe the output's store."""
        return {
            "endpoint": self.endpoint,
            "aws_endpoint_url_s3": self.endpoint,
            "region": self.region,
            "virtual_hosted_style_request": self.is_virtual_host,
            "skip_signature": self.is_public,
            "request_payer": self.requester_pays,
        }


def s3_access(bucket: str, own_settings: Mapping[str, str]) -> S3Access | None:
    """`own_settings` are a provider's, and overrule the environment's.

    None where GDAL must do the reading: it can find a bucket's region, and knows more kinds of login.
    """
    settings = {name: os.environ[name] for name in UNDERSTOOD if name in os.environ} | dict(own_settings)
    region = settings.get("AWS_REGION") or settings.get("AWS_DEFAULT_REGION")
    if own_settings.keys() - UNDERSTOOD or not (region or "AWS_S3_ENDPOINT" in settings):
        return None
    is_public = _is_on(settings.get("AWS_NO_SIGN_REQUEST", "NO"))
    keys = None if is_public else _keys(own_settings) or _keys(os.environ) or _profile_keys()
    if not (is_public or keys or any(map(os.environ.get, ROLE_VARIABLES))):
        return None
    scheme, _, host = settings.get("AWS_S3_ENDPOINT", f"s3.{region}.amazonaws.com").rpartition("://")
    scheme = scheme or ("https" if _is_on(settings.get("AWS_HTTPS", "YES")) else "http")
    is_virtual_host = _is_on(settings.get("AWS_VIRTUAL_HOSTING", "YES")) and "." not in bucket
    return S3Access(
        bucket=bucket,
        endpoint=f"{scheme}://{bucket}.{host}" if is_virtual_host else f"{scheme}://{host}",
        region=region or "us-east-1",
        is_virtual_host=is_virtual_host,
        is_public=is_public,
        requester_pays=bool(settings.get("AWS_REQUEST_PAYER")),
        keys=keys,
    )


def _is_on(value: str) -> bool:
    return value.upper() not in ("NO", "FALSE", "OFF", "0")


def _keys(settings: Mapping[str, str]) -> Keys | None:
    key_id, secret, token = map(settings.get, KEY_NAMES)
    return Keys(key_id, secret, token or None) if key_id and secret else None


def _profile_keys() -> Keys | None:
    """Those that `aws configure` stored."""
    profiles = configparser.ConfigParser(interpolation=None)
    try:
        profiles.read(Path(os.environ.get("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")).expanduser())
        return _keys(profiles[os.environ.get("AWS_PROFILE", "default")])
    except (KeyError, UnicodeError, configparser.Error):
        return None
