"""The tables under recipes/ from which Bazel steps are made. A user's file of the same name replaces ours."""

from typing import TypeVar

from tfwheels.bazel.job import Stage
from tfwheels.data import Record, load
from tfwheels.errors import unknown
from tfwheels.lock import Input, Name, Sha256
from tfwheels.settings import Settings

T = TypeVar("T")


class Upstream(Record, frozen=True):
    url: str
    sha256: Sha256

    def input(self, name: str, version: str) -> Input:
        return Input("url", name, version, f"{name}-{self.url.rpartition('/')[2]}", self.sha256, urls=(self.url,))


class Source(Record, frozen=True):
    folder: Name
    file: Input
    only: tuple[str, ...] = ()
    upstream: Upstream | None = None


class Offline(Record, frozen=True):
    """bazel/offline.toml."""

    bazel: str
    compiler: tuple[str, ...]
    libraries: tuple[str, ...]
    wheels: tuple[str, ...]
    flags: tuple[str, ...]
    use_upstream: tuple[Name, ...]
    sources: tuple[Source, ...]


class Recipe(Record, frozen=True):
    """The recipe.toml of tflite-runtime and of tensorflow-lean."""

    stages: tuple[Stage, ...]
    flags: tuple[str, ...] = ()


class Release(Record, frozen=True):
    """An entry of tensorflow-full/releases.toml."""

    sha256: Sha256
    compiler: tuple[str, ...]
    cuda_compiler: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()


class Releases(Record, frozen=True):
    """tensorflow-full/releases.toml."""

    tarball_url: str
    bazel_urls: tuple[str, ...]
    bazel: dict[str, Sha256]
    cuda: dict[str, tuple[str, ...]]
    hermetic_cuda: dict[str, dict[str, str]]
    tensorflow: dict[str, Release]


class Cost(Record, frozen=True):
    """An entry of bazel/costs.toml, in GiB."""

    disk: float
    server: float
    per_job: float
    largest_file: float


def table(settings: Settings, name: str, kind: type[T]) -> T:
    return load(settings.customised(f"recipes/{name}.toml")[-1], kind)


def cost_of(recipe: str, settings: Settings) -> Cost:
    costs = table(settings, "bazel/costs", dict[str, Cost])
    if recipe not in costs:
        raise unknown("entry in recipes/bazel/costs.toml called", recipe, costs)
    return costs[recipe]
