"""File operations that leave nothing half done when a process is killed."""

import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def blocks_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            yield block


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    for block in blocks_of(path):
        digest.update(block)
    return digest.hexdigest()


def remove(path: Path) -> None:
    """Remove a file or a tree if it exists, read-only folders included."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        for folder, names, _ in os.walk(path):
            for child in (Path(folder, name) for name in names):
                if not child.is_symlink():
                    child.chmod(stat.S_IRWXU)
        shutil.rmtree(path)


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a name at which to make a file or folder. It becomes `path` only if the block ends well.

    Writers of one path must hold a lock; the next one then clears what a killed one left.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    remove(partial)
    try:
        yield partial
        partial.replace(path)
    finally:
        remove(partial)


def write_atomically(path: Path, data: bytes) -> None:
    with staged(path) as partial:
        partial.write_bytes(data)


def write_if_changed(path: Path, data: bytes) -> None:
    if not path.exists() or path.read_bytes() != data:
        write_atomically(path, data)


def write_files(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def link_or_copy(source: Path, destination: Path) -> None:
    try:
        os.link(source, destination)
    except OSError:
        shutil.copyfile(source, destination)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait until no other process or thread works on `path`. The lock dies with its holder."""
    from filelock import FileLock

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        yield


@contextmanager
def scratch(parent: Path) -> Iterator[Path]:
    """A folder that is removed afterwards. Those that killed processes left in `parent` are removed first."""
    from filelock import FileLock, Timeout

    with locked(parent / "scratch"):
        for old in parent.glob("scratch-*"):
            with suppress(Timeout, OSError), FileLock(old / "in-use", timeout=0):
                remove(old)
        folder = Path(tempfile.mkdtemp(prefix="scratch-", dir=parent))
        in_use = FileLock(folder / "in-use")
        in_use.acquire()
    try:
        (folder / "files").mkdir()
        yield folder / "files"
    finally:
        remove(folder / "files")
        with locked(parent / "scratch"):
            in_use.release()
            remove(folder)
