"""CUDA device code, as NVIDIA's cuobjdump lists it."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from tfwheels.audit.result import Finding
from tfwheels.audit.sources import Source
from tfwheels.errors import BadInput
from tfwheels.target import Target
from tfwheels.text import version_key

SECTION = ".nv_fatbin"

_LISTED = re.compile(r"^(ELF|PTX) file +\d+: .*sm_(\d+[af]?)\.\w+$", re.MULTILINE)
_PREFIX = {"ELF": "sm_", "PTX": "compute_"}


def device_code(file: BinaryIO, source: Source, cuobjdump: Path | None) -> tuple[str, ...] | None:
    """Names such as sm_70 for machine code and compute_90 for PTX."""
    if not cuobjdump:
        return None
    argv = [str(cuobjdump), "--list-elf", "--list-ptx", f"/proc/self/fd/{file.fileno()}"]
    result = subprocess.run(argv, capture_output=True, text=True, errors="replace", pass_fds=[file.fileno()])
    if result.returncode:
        raise BadInput(
            f"cuobjdump cannot read {source.title}: {result.stderr.strip()[-200:]}",
            "Use the cuobjdump of the CUDA that built it, or a newer one.",
        )
    names = {_PREFIX[kind] + arch for kind, arch in _LISTED.findall(result.stdout)}
    return tuple(sorted(names, key=lambda name: (version_key(name), name)))


def _serves(code: str, card: tuple[int, ...]) -> bool:
    """Machine code runs on later minor versions, and PTX on all later cards, unless a suffix ties it down."""
    built = divmod(version_key(code)[0], 10)
    if code.endswith("a"):
        return built == card
    return built <= card and (built[0] == card[0] or (code.startswith("compute_") and not code.endswith("f")))


def findings(path: str, code: tuple[str, ...] | None, target: Target) -> Iterator[Finding]:
    if code is None:
        if target.gpu_arch:
            yield Finding(None, f"{path} has GPU code, which only cuobjdump can check; put it on PATH.")
        return
    for arch in target.gpu_arch if code else ():
        serving = [name for name in code if _serves(name, version_key(arch))]
        if not serving:
            yield Finding(False, f"{path} has no code for GPUs of capability {arch}, only {', '.join(code)}.")
        elif all(name.startswith("compute_") for name in serving):
            yield Finding(True, f"{path} has only PTX for GPUs of capability {arch}, so its first start will be slow.")
