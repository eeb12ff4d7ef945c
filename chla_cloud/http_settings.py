"""What every HTTP client must know of the user's network: whose certificates to trust, and how long to wait.

All the clients read HTTP_PROXY, HTTPS_PROXY and NO_PROXY for themselves, but each has its own variable
for certificates.
"""

import os
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from chla_cloud.errors import InputError

if TYPE_CHECKING:
    from obstore.store import ClientConfig

# SSL_CERT_FILE is last because conda sets it for everyone.
BUNDLE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "SSL_CERT_FILE")
CONNECT_SECONDS = 20
STALL_SECONDS = 30
TRANSFER_SECONDS = 3600


def certificate_bundle() -> Path | None:
    """The file of trusted certificates that the environment names, if it names one."""
    for variable in BUNDLE_VARIABLES:
        if value := os.environ.get(variable):
            if not Path(value).is_file():
                raise InputError(
                    f"{variable} is {value}, which is not a file. "
                    "Set it to a file of certificates in PEM format, or unset it."
                )
            return Path(value)
    return None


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
