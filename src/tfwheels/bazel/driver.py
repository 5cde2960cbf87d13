"""Runs a Bazel step: sizes it, keeps its state, and carries on after an out-of-memory kill."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from tfwheels.bazel import sizing
from tfwheels.bazel.job import Job, job_of
from tfwheels.bazel.remote import remote_flags
from tfwheels.bazel.tables import Cost, table
from tfwheels.bazel.watch import Watch
from tfwheels.data import canonical_json
from tfwheels.engine import Command, Runner
from tfwheels.errors import BuildFailed, CheckFailed, Error, MachineLacks
from tfwheels.files import locked
from tfwheels.machine import resources
from tfwheels.report import Progress
from tfwheels.step import Step, digest
from tfwheels.text import GIB

_COMPILER = re.compile(r"(lib)?(clang|llvm|lld|gcc|gxx|stdcxx)|sysroot|kernel-headers|binutils|ld_impl")
_KILLED = 137


def toolchain_id(step: Step) -> str:
    """Hashes what decides an object file yet is hidden from Bazel: the compiler, and system headers and libraries."""
    packages = [item for item in step.image if _COMPILER.match(item.name)]
    packages += [item for name, items in step.environments.items() if name != "bazel" for item in items]
    return digest([sorted(item.sha256 for item in packages), getattr(step, "base_image", "")])[:16]


def state_name(step: Step) -> str:
    """Leaves out patches, scripts and most flags: Bazel itself works out what a change to those must redo."""
    job = job_of(step)
    bazel = [item.version for item in step.downloads() if item.name == "bazel"]
    return f"{job.recipe}-{step.version}-{digest([toolchain_id(step), job.cflags, bazel])[:12]}"
