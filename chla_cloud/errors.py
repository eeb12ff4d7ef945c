"""The errors that users meet. Each message gives the cause and the remedy."""

import difflib
import re
from collections.abc import Iterable


class InputError(ValueError):
    """The job, a file or an argument is wrong. The command exits with status 2."""


class UnfinishedError(RuntimeError):
    """Work failed that a later run may complete. The command exits with status 1."""


class ReadError(OSError):
    """A scene could not be read. Its pass is left undone, never stored as cloud."""


def redact(text: object) -> str:
    """Drop queries and passwords from the URLs in a text: tokens travel there.

    >>> redact("403 for https://me:pw@host/B04.tif?se=1&sig=secret today")
    '403 for https://host/B04.tif today'
    """
    without_queries = re.sub(r"\?[^\s'\"]*=[^\s'\"]*", "", str(text))
    return re.sub(r"(?<=://)[^/\s]+@", "", without_queries)


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else all of them."""
    options = list(known)
    nearest = difflib.get_close_matches(word, options, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Use one of: {', '.join(options)}."
