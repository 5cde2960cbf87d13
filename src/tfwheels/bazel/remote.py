"""Bazel's remote cache and remote execution."""

from urllib.parse import urlsplit

from tfwheels.errors import BadInput
from tfwheels.settings import Settings

_SCHEMES = {"remote_cache": ("http", "https", "grpc", "grpcs"), "remote_executor": ("grpc", "grpcs")}


def remote_flags(settings: Settings) -> list[str]:
    """Empty where neither is asked for."""
    flags = []
    for name, schemes in _SCHEMES.items():
        if url := getattr(settings, name, None):
            flags.append(f"--{name}={_checked(url, '--' + name.replace('_', '-'), schemes, settings)}")
    if getattr(settings, "remote_executor", None):
        # TensorFlow's .bazelrc pins every action to this machine. Compiles are what is worth sending.
        flags += ["--strategy=CppCompile=remote", "--remote_timeout=3600"]
    return flags


def _checked(url: str, flag: str, schemes: tuple[str, ...], settings: Settings) -> str:
    if settings.offline:
        raise BadInput(f"{flag} cannot be combined with --offline.", "Leave one of them out.")
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in schemes and parts.hostname and parts.port != 0 and len(url.split()) == 1
    except ValueError:
        valid = False
    if not valid:
        raise BadInput(f"{flag} cannot be {url!r}.", f"Give a URL that starts with {':// or '.join(schemes)}://.")
    return parts.geturl()
