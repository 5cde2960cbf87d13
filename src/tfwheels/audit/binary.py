"""Reads the facts of each binary, several at a time. Nothing here knows the target."""

import os
import shutil
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import as_completed
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import BinaryIO

from loky import ProcessPoolExecutor
from msgspec.structs import replace

from tfwheels.audit import gpu
from tfwheels.audit.elf import ELF_ERRORS, Elf
from tfwheels.audit.isa.entry_points import MODULE
from tfwheels.audit.isa.within_file import Usage, usage
from tfwheels.audit.sources import BinaryFile
from tfwheels.errors import BadInput, MachineLacks
from tfwheels.report import Progress
from tfwheels.util.records import Record
from tfwheels.util.units import MIB

_WORTH_WORKERS = 32 * MIB
_MOST_WORKERS = 4  # the largest library sets the time beyond this, and more would only cost memory
_GPU_MACHINES = ("cuda", "amdgpu")


class Binary(Record, frozen=True):
    """All that the audit needs to know of one library or program."""

    source: BinaryFile
    machine: str
    soname: str | None = None
    needed: tuple[str, ...] = ()
    search_path: tuple[str, ...] = ()
    versions: tuple[tuple[str, str], ...] = ()
    imports: frozenset[str] = frozenset()
    exports: frozenset[str] = frozenset()
    usage: Usage = Usage(asks=False, uses=())
    gpu_code: tuple[str, ...] = ()
    needs_executable_stack: bool = False

    @property
    def names(self) -> set[str]:
        """The names by which other files can link to it."""
        return {self.source.name, self.soname or self.source.name}

    @property
    def modules(self) -> list[str]:
        """The Python modules that it holds."""
        entry_points = [name for name in self.exports if name.startswith(MODULE)]
        return sorted(name.removeprefix(MODULE) for name in entry_points)


def read(
    source: BinaryFile, *, disassemble: bool = True, cuobjdump: Path | None = None
) -> Binary | None:
    """Return the facts of a file, or None for object files, debug information and device code."""
    with source.open() as file:
        try:
            return _facts(source, file, disassemble=disassemble, cuobjdump=cuobjdump)
        except ELF_ERRORS as error:
            raise BadInput(
                f"{source.title} is a damaged ELF file: {error}.",
                "Download or build it again.",
            ) from error


def _facts(
    source: BinaryFile, file: BinaryIO, *, disassemble: bool, cuobjdump: Path | None
) -> Binary | None:
    elf = Elf(file)
    if not elf.loadable or elf.machine in _GPU_MACHINES or not elf.code:
        return None
    if elf.machine != "x86_64":
        return Binary(source, elf.machine)
    binary = Binary(
        source=source,
        machine=elf.machine,
        soname=elf.soname,
        needed=tuple(elf.needed),
        search_path=tuple(elf.search_path),
        versions=tuple(elf.versions()),
        imports=elf.imports,
        exports=frozenset(elf.exports),
        needs_executable_stack=elf.needs_executable_stack(),
    )
    if not disassemble:
        return binary
    return replace(binary, usage=usage(elf), gpu_code=gpu.device_code(elf, file, cuobjdump))


def read_all(
    sources: Sequence[BinaryFile], jobs: int | None, cuobjdump: Path | None, progress: Progress
) -> list[Binary]:
    """Return the facts of those files that the CPU can run, in their order."""
    total = sum(source.size for source in sources)
    workers = min(jobs or len(os.sched_getaffinity(0)), _MOST_WORKERS, len(sources))
    if workers > 1 and total > _WORTH_WORKERS:
        results = _read_side_by_side(sources, workers, cuobjdump)
    else:
        results = ((source, read(source, cuobjdump=cuobjdump)) for source in sources)
    found = {}
    done = 0
    for source, binary in results:
        if binary:
            found[source] = binary
        done += source.size
        progress.update(done, total, source.name)
    return [found[source] for source in sources if source in found]


def _read_side_by_side(
    sources: Sequence[BinaryFile], workers: int, cuobjdump: Path | None
) -> Iterator[tuple[BinaryFile, Binary | None]]:
    # Ctrl-C ends a worker without a traceback. loky's workers never import the caller's script.
    pool = ProcessPoolExecutor(
        max_workers=workers,
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_DFL),
    )
    largest_first = sorted(sources, key=lambda source: -source.size)
    futures = {}
    try:
        for source in largest_first:
            future = pool.submit(read, source, cuobjdump=cuobjdump)
            futures[future] = source
        for future in as_completed(futures):
            yield futures[future], future.result()
    except BrokenProcessPool as error:
        raise MachineLacks(
            "A process of the audit was killed, perhaps for memory.",
            "Try --jobs=1.",
        ) from error
    finally:
        for future in futures:
            future.cancel()
        # loky needs pgrep to kill its workers. Without it they stay, and Python can never exit.
        pool.shutdown(kill_workers=shutil.which("pgrep") is not None)
