"""A bundle: one folder with all that a build needs, for a site with no network."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from tfwheels.bundle.toolkit import add_toolkit
from tfwheels.data import Record, load, pretty_json
from tfwheels.errors import BadInput, CheckFailed
from tfwheels.fetch.store import stored
from tfwheels.files import locked, remove, sha256_of, staged, write_atomically
from tfwheels.hold import hold
from tfwheels.lock import Input
from tfwheels.report import Reporter
from tfwheels.settings import Settings

_CONTENTS = "bundle.json"
_BAZEL_LISTS = "fetched/*.json"


class Contents(Record, frozen=True):
    """`variants` gives the flags with which each was fetched."""

    format: Literal[1]
    variants: dict[str, str]
    files: tuple[Input, ...]


def check_destination(folder: Path) -> None:
    if folder.exists() and not (folder / _CONTENTS).exists() and (not folder.is_dir() or any(folder.glob("[!.]*"))):
        raise BadInput(f"{folder} exists and is not a bundle.", "Name a new or empty folder.")


def pack(
    folder: Path, variant: str, flags: str, items: Iterable[Input], settings: Settings, reporter: Reporter
) -> None:
    """Add a variant, whose inputs are in the store, to a new or existing bundle."""
    check_destination(folder)
    with locked(folder / _CONTENTS):
        if not (folder / _CONTENTS).exists():
            write_atomically(folder / _CONTENTS, pretty_json(Contents(1, {}, ())))
        contents, new = load(folder / _CONTENTS, Contents), {item.sha256: item for item in items}
        bundle = replace(settings, cache=folder)
        damaged = [
            path for item in new.values() if (path := stored(item, bundle)).exists() and sha256_of(path) != item.sha256
        ]
        for path in damaged:
            path.unlink()
        _copy_store(new.values(), settings, bundle, reporter, "Run `tfwheels clean --downloads`, then fetch again.")
        _copy_lists(settings.cache, folder)
        add_toolkit(folder, settings, reporter)
        _copy_custom(settings.custom or settings.cache, folder / "custom")
        files = {item.sha256: item for item in contents.files} | new
        contents = Contents(1, contents.variants | {variant: flags}, tuple(files.values()))
        write_atomically(folder / _CONTENTS, pretty_json(contents))


def unpack(folder: Path, settings: Settings, reporter: Reporter) -> Contents:
    """Fill the store from a bundle."""
    if not (folder / _CONTENTS).is_file():
        raise BadInput(f"{folder} is not a bundle: it has no {_CONTENTS}.", "Name the folder of `fetch --bundle`.")
    hold(settings.cache)
    contents = load(folder / _CONTENTS, Contents)
    _copy_store(contents.files, replace(settings, cache=folder), settings, reporter, "Copy the bundle again.")
    _copy_lists(folder, settings.cache)
    return contents


def _copy_store(items: Iterable[Input], source: Settings, target: Settings, reporter: Reporter, remedy: str) -> None:
    """Copies and not links, so that damage to one side never reaches the other."""
    missing = [item for item in items if not stored(item, target).exists()]
    if not missing:
        return
    with reporter.step(f"Copy {len(missing)} inputs to {target.cache}") as progress:
        for done, item in enumerate(missing):
            progress.update(done, len(missing), item.filename)
            if not stored(item, source).is_file():
                raise CheckFailed(f"{source.cache} lacks {item.filename} (store/{item.sha256}).", remedy)
            with locked(stored(item, target)), staged(stored(item, target)) as copy:
                shutil.copyfile(stored(item, source), copy)
                if sha256_of(copy) != item.sha256:
                    raise CheckFailed(f"{item.filename} is damaged: {stored(item, source)} has another hash.", remedy)
                copy.chmod(0o444)


def _copy_lists(source: Path, target: Path) -> None:
    """What Bazel found that it needs, which it cannot find out again without a network."""
    for path in source.glob(_BAZEL_LISTS):
        with locked(copy := target / path.relative_to(source)):
            write_atomically(copy, path.read_bytes())


def _copy_custom(source: Path, target: Path) -> None:
    """The user's recipes, locks and patches. The config file and the keys beside them stay behind."""
    with staged(target) as copy:
        copy.mkdir()
        for name in ("recipes", "patches"):
            if (source / name).is_dir():
                shutil.copytree(source / name, copy / name)
        remove(target)
