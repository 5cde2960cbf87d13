"""The steps that compile TensorFlow with Bazel."""

from collections.abc import Iterable, Sequence

from tfwheels import cpu
from tfwheels.bazel.job import JOB_FILE, Archive, Job
from tfwheels.bazel.tables import Offline, Recipe, table
from tfwheels.data import pretty_json
from tfwheels.lock import Input, Need
from tfwheels.plan.options import TFLITE
from tfwheels.plan.recipes import patches, recipe_files
from tfwheels.plan.steps import Decided
from tfwheels.settings import Settings
from tfwheels.step import Step
from tfwheels.target import Target

_TOOLS = "bash binutils coreutils diffutils findutils gawk grep gzip libdeflate patch patchelf perl sed tar which xz"
_PYTHON = "/opt/toolchain/bin/python3"
# Every question that any configure.py from 2.5 on asks for a CPU build. CC_OPT_FLAGS is unused, since it would reach
# the build's own tools too.
_ANSWERS = {
    "PYTHON_BIN_PATH": _PYTHON,
    "USE_DEFAULT_PYTHON_LIB_PATH": "1",
    "CC_OPT_FLAGS": "-Wno-sign-compare",
    **dict.fromkeys(["TF_NEED_CUDA", "TF_NEED_ROCM", "TF_NEED_CLANG", "TF_DOWNLOAD_CLANG"], "0"),
    **dict.fromkeys(["TF_SET_ANDROID_WORKSPACE", "TF_CONFIGURE_IOS"], "0"),
}


def compiled_tensorflow(decided: Decided) -> Step:
    return _offline(decided)


def _offline(decided: Decided) -> Step:
    """tflite-runtime or the lean wheel, from registry packages alone."""
    option, target, settings = decided.option, decided.target, decided.settings
    name = TFLITE if option.package == TFLITE else "tensorflow-lean"
    shared, recipe = table(settings, "bazel/offline", Offline), table(settings, f"{name}/recipe", Recipe)
    sources = [
        (it, it.upstream.input(it.file.name, "upstream") if it.upstream and it.folder in shared.use_upstream else it.file)
        for it in shared.sources
    ]
    tag = "py" + option.python.replace(".", "")
    wheels = _locked(decided, f"tensorflow-{option.minor}-build-{tag}", shared.wheels, option.python)
    job = Job(
        format=1,
        recipe=name,
        archives=(
            *(Archive(file.filename, source.folder, source.only) for source, file in sources),
            *(Archive(wheel.filename, "site") for wheel in wheels),
        ),
        cflags=tuple(target.cflags),
        flags=(*shared.flags, *recipe.flags, *target_flags(target)),
        stages=recipe.stages,
        qemu=cpu.qemu_model(target.features),
        configure=_ANSWERS | {"TF_ENABLE_XLA": "0", "PYTHON_LIB_PATH": "/state/inputs/site"},
        dispatched=_dispatched(settings),
        python=option.python,
    )
    labels = [f"offline-{option.tensorflow}", *[f"lean-{option.tensorflow}"] * (option.package != TFLITE)]
    files = driver_files(settings, job) | _scripts(settings, name) | patches(settings, "tensorflow", *labels)
    files |= {f"offline/{path}": text for path, text in recipe_files(settings, "bazel/offline").items()}
    return Step(
        option.package,
        option.tensorflow,
        "compiled",
        "bazel",
        label=decided.label,
        image=_image(decided, shared.compiler),
        environments={
            "bazel": decided.locks.files(bazel_need(shared.bazel)),
            "libs": _locked(decided, f"tensorflow-{option.minor}-libraries", shared.libraries),
        },
        inputs=(*(file for _, file in sources), *wheels),
        files=files,
        env={"CC": "/opt/toolchain/bin/clang", "PATH": "/opt/toolchain/bin:/opt/libs/bin"},
    )


def target_flags(target: Target) -> list[str]:
    """`--copt` reaches target code only. Lite adds -msse4.2 unless it finds exactly `--copt=-mno-sse4.2`."""
    lacks_sse4 = "sse4_2" not in cpu.usable(target.features)
    return [f"--copt={flag}" for flag in [*target.cflags, *["-mno-sse4.2"] * lacks_sse4]]


def bazel_need(version: str) -> Need:
    return Need(f"bazel-{version}", "conda", (f"bazel={version}",))


def driver_files(settings: Settings, job: Job) -> dict[str, str]:
    driver = {f"bazel/{path}": text for path, text in recipe_files(settings, "bazel").items() if path.endswith(".py")}
    return recipe_files(settings, "common") | driver | {JOB_FILE: pretty_json(job).decode()}


def _scripts(settings: Settings, folder: str) -> dict[str, str]:
    return {path: text for path, text in recipe_files(settings, folder).items() if not path.endswith(".toml")}


def _dispatched(settings: Settings) -> tuple[str, ...]:
    return tuple(table(settings, "bazel/dispatched", dict[str, str]))


def _image(decided: Decided, compiler: Sequence[str]) -> tuple[Input, ...]:
    python, glibc = decided.option.python, decided.target.glibc
    name = f"bazel-{compiler[0].replace('xx=', '')}-py{python.replace('.', '')}"
    return _locked(decided, name, [f"python={python}", *compiler, f"sysroot_linux-64={glibc}", *_TOOLS.split()])


def _locked(decided: Decided, name: str, specs: Iterable[str], python: str | None = None) -> tuple[Input, ...]:
    """PyPI wheels for a `python`, or else a conda environment."""
    glibc = decided.target.glibc
    name += "" if glibc == "2.28" else f"-glibc{glibc}"
    return decided.locks.files(Need(name, "wheels" if python else "conda", tuple(specs), python, glibc))
