"""Validated data: the base of all records, and reading them from TOML and JSON files."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec

from tfwheels.errors import BadInput
from tfwheels.text import read_text

T = TypeVar("T")

_PACKAGE = Path(__file__).parent
# The folder that holds recipes/, docker/ and patches/: inside an installed package, or the checkout.
SHIPPED = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent.parent


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Plain, immutable data that refuses unknown keys."""


def load(path: Path, kind: type[T]) -> T:
    """Read and validate a .toml or .json file."""
    text = read_text(path)
    try:
        if path.suffix.lower() == ".toml":
            return msgspec.toml.decode(text, type=kind)
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(f"{path} is not valid: {error}.", "Correct that entry and run the command again.") from error


def _plain(value: object) -> Any:
    if isinstance(value, Path):
        return str(value)
    raise NotImplementedError(type(value))


def canonical_json(value: object) -> bytes:
    """Compact JSON in which equal values give equal bytes."""
    return msgspec.json.encode(value, enc_hook=_plain, order="sorted")


def pretty_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value, enc_hook=_plain, order="deterministic"), indent=2) + b"\n"
