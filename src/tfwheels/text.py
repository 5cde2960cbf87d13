"""Text as people save it, and text that is safe to show."""

import codecs
import re
from pathlib import Path

from tfwheels.errors import BadInput

MIB = 1 << 20
GIB = 1 << 30

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")


def encoding_of(start: bytes) -> str:
    """The codec for a file that starts with these bytes. UTF-16 is recognised with or without its BOM."""
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    sample = start[:256]
    for codec, high_bytes in (("utf-16-le", sample[1::2]), ("utf-16-be", sample[::2])):
        if len(sample) > 1 and high_bytes.count(0) > len(high_bytes) * 0.8:
            return codec
    return "utf-8-sig"


def decode(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or Windows-1252, with plain newlines and plain spaces."""
    try:
        text = data.decode(encoding_of(data))
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")


def read_bytes(path: Path, limit: int = 8 * MIB) -> bytes:
    """Read a file that a user named, refusing one above `limit` bytes."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.", "Check the path and its permissions.") from error
    if len(data) > limit:
        raise BadInput(f"{path} is larger than the limit of {size_text(limit)}.", "Check that it is the right file.")
    return data


def read_text(path: Path, limit: int = 8 * MIB) -> str:
    return decode(read_bytes(path, limit))


def redact(text: str) -> str:
    """Hide the user name and password of every URL."""
    return _CREDENTIALS.sub("***@", text)


def printable(text: str) -> str:
    """Text that cannot steer a terminal or leak a URL's password."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], redact(text))


def size_text(size: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if size < 1024:
            return f"{size:.3g} {unit}" if size < 100 else f"{size:.0f} {unit}"
        size /= 1024
    return f"{size:.1f} GiB"


def duration_text(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def version_key(version: str) -> tuple[int, ...]:
    """The numbers in a version, so that 2.9 sorts before 2.10."""
    return tuple(int(number) for number in re.findall(r"\d+", version))
