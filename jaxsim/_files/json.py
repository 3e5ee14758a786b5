"""Small JSON files, and the versions of our own."""

import json
from typing import Any

from jaxsim._files.errors import ContentError, FilePath
from jaxsim._files.limits import read_bytes
from jaxsim._files.text import decoded


def parsed(data: bytes) -> Any:
    try:
        return json.loads(decoded(data))
    except (ValueError, RecursionError) as error:
        line = getattr(error, "lineno", None)
        raise ContentError(f"it is not valid JSON ({error}).", line=line) from None


def read_object(path: FilePath) -> dict[str, Any]:
    fields = parsed(read_bytes(path))
    # Whatever else it is lacks every key, and the caller says which it needs.
    return fields if isinstance(fields, dict) else {}


def check_version(fields: dict[str, Any], name: str, newest: int) -> None:
    """Refuse a file of ours that is of another format than `name`, or too new."""
    found, version = fields.get("format"), fields.get("version")
    if found != name:
        raise ContentError(f"its format is {found!r}, not {name!r}.")
    if not isinstance(version, int) or version < 1:
        raise ContentError(f"its version must be a whole number from 1, but it is {version!r}.")
    if version > newest:
        raise ContentError(
            f"it is a version {version} {name.removeprefix('jaxsim.')}, but this jaxsim reads up "
            f"to version {newest}. Upgrade jaxsim."
        )
