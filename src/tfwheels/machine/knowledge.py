"""What recipes/machine/ knows about hardware."""

from functools import cache

from tfwheels.data import SHIPPED, Record, load
from tfwheels.machine.model import Minor

FOLDER = SHIPPED / "recipes" / "machine"


class CpuNames(Record, frozen=True):
    flags: str
    virtual_models: tuple[str, ...]
    models_with: dict[str, tuple[str, ...]]


@cache
def cpu_names() -> CpuNames:
    return load(FOLDER / "cpus.toml", CpuNames)


@cache
def known_flags() -> frozenset[str]:
    return frozenset(cpu_names().flags.split())


@cache
def gpu_names() -> dict[str, tuple[str, ...]]:
    """For each compute capability, patterns of the names of its cards."""
    return load(FOLDER / "gpus.toml", dict[Minor, tuple[str, ...]])
