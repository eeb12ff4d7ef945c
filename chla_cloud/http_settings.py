"""What every HTTP client must know of the user's network: whose certificates to trust, and how long to wait.

All the clients read HTTP_PROXY, HTTPS_PROXY and NO_PROXY for themselves, but each has its own variable
for certificates.
"""

import atexit
import os
import tempfile
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from chla_cloud.errors import InputError

if TYPE_CHECKING:
    from obstore.store import ClientConfig

BUNDLE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "SSL_CERT_FILE")
CONNECT_SECONDS = 20
STALL_SECONDS = 30
TRANSFER_SECONDS = 3600


def certificate_bundle() -> Path | None:
    """A file of all the certificates that the environment names, if it names any.

    All count, because a system or conda sets some of the variables, and the user another.
    """
    return _joined(tuple(map(os.environ.get, BUNDLE_VARIABLES)))


@cache
def _joined(values: tuple[str | None, ...]) -> Path | None:
    files: set[Path] = set()
    for variable, value in zip(BUNDLE_VARIABLES, values, strict=True):
        if value:
            named = (
                {Path(value)} if Path(value).is_file() else set(Path(value).glob("*.[0-9]"))
            )  # OpenSSL's folders
            if not named:
                raise InputError(
                    f"{variable} is {value}, which holds no certificates. "
                    "Set it to a file of certificates in PEM format, or unset it."
                )
            files |= named
    if len(files) < 2:
        return next(iter(files), None)
    with tempfile.NamedTemporaryFile(suffix=".pem", delete=False) as joined:
        joined.write(b"\n".join(file.read_bytes() for file in sorted(files)))
    atexit.register(Path(joined.name).unlink, missing_ok=True)
    return Path(joined.name)


def client_options(stall_seconds: float | None = STALL_SECONDS) -> "ClientConfig":
    """Options for an obstore client. A transfer may take as long as it needs, so long as it does not stall.

    The wait for an answer counts as a stall, and that includes the time of an upload: give None for those.
    """
    options: ClientConfig = {
        "allow_http": True,  # only where a link or the user's own endpoint says so
        "connect_timeout": timedelta(seconds=CONNECT_SECONDS),
        "timeout": timedelta(seconds=TRANSFER_SECONDS),
    }
    if stall_seconds:
        options["read_timeout"] = timedelta(seconds=stall_seconds)
    if bundle := certificate_bundle():
        options["root_certificate"] = bundle.read_bytes()
    return options
