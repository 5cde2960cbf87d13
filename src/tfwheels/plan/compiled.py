"""The steps that compile TensorFlow with Bazel."""

import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from tfwheels import cpu
from tfwheels.bazel.job import JOB_FILE, Archive, Job, Stage, job_of
from tfwheels.bazel.tables import Offline, Recipe, Release, Releases, table
from tfwheels.data import pretty_json
from tfwheels.errors import BadInput
from tfwheels.lock import Input, Need
from tfwheels.plan.options import TFLITE
from tfwheels.plan.recipes import patches, recipe_files
from tfwheels.plan.steps import Decided
from tfwheels.step import Step

_LEAN, _FULL = "tensorflow-lean", "tensorflow-full"
_TOOLS = "bash binutils coreutils diffutils findutils gawk grep gzip libdeflate patch patchelf perl sed tar which xz"
_BIN, _LIB = "/opt/toolchain/bin", "/opt/toolchain/lib"
# Every question that configure.py asks for a CPU build. CC_OPT_FLAGS is unused: it would reach the build's tools too.
_ANSWERS = {
    "PYTHON_BIN_PATH": f"{_BIN}/python3",
    "USE_DEFAULT_PYTHON_LIB_PATH": "1",
    "CC_OPT_FLAGS": "-Wno-sign-compare",
    **dict.fromkeys(["TF_NEED_CUDA", "TF_NEED_ROCM", "TF_NEED_CLANG", "TF_DOWNLOAD_CLANG"], "0"),
    **dict.fromkeys(["TF_SET_ANDROID_WORKSPACE", "TF_CONFIGURE_IOS"], "0"),
}


def compiled_tensorflow(decided: Decided) -> Step:
    return _full(decided) if decided.option.way == "full" else _offline(decided)


def advice(step: Step) -> Iterator[str]:
    if step.driver != "bazel":
        return
    job = job_of(step)
    if job.recipe == _LEAN:
        yield "--tf-build=lean has not yet been compiled to the end."
    if job.recipe == _FULL:
        yield "--tf-build=full has not been run to the end, and it downloads from GitHub and Google's servers."
    if job.image_must_have and not step.base_image:
        yield f"This build needs --base-image: an image with {job.image_must_have} installed."


def _offline(decided: Decided) -> Step:
    """tflite-runtime or the lean wheel, from registry packages alone."""
    option, settings = decided.option, decided.settings
    name = TFLITE if option.package == TFLITE else _LEAN
    shared, recipe = table(settings, "bazel/offline", Offline), table(settings, f"{name}/recipe", Recipe)
    sources = {source: source.chosen(shared.use_upstream) for source in shared.sources}
    wheels = _locked(decided, f"tensorflow-{option.minor}-build-{_tag(decided)}", shared.wheels, option.python)
    job = _job(
        decided,
        name,
        [
            *(Archive(file.filename, source.folder, source.only) for source, file in sources.items()),
            *(Archive(wheel.filename, "site") for wheel in wheels),
        ],
        [*shared.flags, *recipe.flags],
        recipe.stages,
        {"TF_ENABLE_XLA": "0", "PYTHON_LIB_PATH": "/state/inputs/site"},
    )
    step = _step(decided, job, [f"offline-{option.tensorflow}", *[f"lean-{option.tensorflow}"] * (name == _LEAN)])
    stand_ins = {f"offline/{path}": text for path, text in recipe_files(settings, "bazel/offline").items()}
    return replace(
        step,
        image=_image(decided, "bazel", shared.compiler),
        environments={
            "bazel": _conda_bazel(decided, shared.bazel),
            "libs": _locked(decided, f"tensorflow-{option.minor}-libraries", shared.libraries),
        },
        inputs=(*sources.values(), *wheels),
        files=step.files | stand_ins,
        env={"CC": f"{_BIN}/clang", "PATH": f"{_BIN}:/opt/libs/bin"},
    )


def _full(decided: Decided) -> Step:
    """Upstream's own build of the release tarball."""
    option, base = decided.option, _base_image(decided.request.base_image)
    releases = table(decided.settings, f"{_FULL}/releases", Releases)
    release, tarball = releases.release(option.tensorflow), releases.tarball(option.tensorflow)
    bazel = release.bazel or option.stack.bazel
    binary = releases.bazel_binary(bazel)
    nvidia = [item for item in decided.dependencies if item.name.startswith("nvidia-")]
    inputs = {tarball: "source"} | ({binary: "bazel"} if binary else {}) | dict.fromkeys(nvidia, "nvidia")

    clang = not base and release.compiler[0].startswith("clang")
    compiler = "/usr/bin/cc" if base else f"{_BIN}/{'clang' if clang else 'gcc'}"
    flags = [f"--repo_env={name}_PYTHON_VERSION={option.python}" for name in ("TF", "HERMETIC")]
    flags += ["--repo_env=ML_WHEEL_TYPE=release", "--action_env=PYTHONHASHSEED=0", "--host_action_env=PYTHONHASHSEED=0"]
    flags += ["--copt=-Wno-gnu-offsetof-extensions"] * clang
    flags += ["--config=cuda_wheel"] * bool(option.cuda and release.hermetic_cuda)
    # What the build downloads or compiles looks for libstdc++ and zlib where our image has none.
    libraries = {} if base else {"LD_LIBRARY_PATH": _LIB}
    flags += [f"--{kind}action_env={name}={path}" for name, path in libraries.items() for kind in ("", "host_")]
    job = _job(
        decided,
        _FULL,
        [Archive(item.filename, folder) for item, folder in inputs.items()],
        [*flags, *release.flags],
        [Stage("compiling", (f"//tensorflow/tools/pip_package:{release.target}",))],
        {"TF_NEED_CLANG": str(int(clang)), "CLANG_COMPILER_PATH": compiler}
        | (_cuda_answers(decided, release, compiler, clang) if option.cuda else {}),
    )
    job = replace(
        job,
        downloads=True,
        requirements=None if release.packages else f"requirements_lock_{option.python.replace('.', '_')}.txt",
        image_must_have=f"CUDA {option.cuda}, cuDNN 8 and g++" if option.cuda and not release.hermetic_cuda else "",
    )
    name = f"full-{option.minor}" if release.packages else "full"
    return replace(
        _step(decided, job, [option.tensorflow]),
        image=_image(decided, name, () if base else release.compiler, [*release.packages, "unzip", "zip"]),
        environments={} if binary else {"bazel": _conda_bazel(decided, bazel)},
        inputs=tuple(inputs),
        env=libraries
        | {
            "CC": compiler,
            "PATH": f"{_BIN}:/usr/local/cuda/bin:/usr/local/bin:/usr/bin:/bin" if base else _BIN,
            "REQUIRES": " ".join(f"{item.name}=={item.version}" for item in nvidia),
        },
        base_image=base,
    )


def _cuda_answers(decided: Decided, release: Release, compiler: str, clang: bool) -> dict[str, str]:
    *older, newest = (arch.replace(".", "") for arch in decided.target.gpu_arch)
    capabilities = ",".join([*(f"sm_{arch}" for arch in older), f"compute_{newest}"])  # `compute` adds PTX
    answers = {"TF_NEED_CUDA": "1", "TF_NEED_TENSORRT": "0", "TF_CUDA_CLANG": str(int(clang))}
    answers["CLANG_CUDA_COMPILER_PATH" if clang else "GCC_HOST_COMPILER_PATH"] = compiler
    if release.hermetic_cuda:
        cuda, cudnn = release.hermetic_cuda
        names = {"CUDA_VERSION": cuda, "CUDNN_VERSION": cudnn, "CUDA_COMPUTE_CAPABILITIES": capabilities}
        return answers | {f"HERMETIC_{name}": value for name, value in names.items()}
    return answers | {
        "TF_CUDA_VERSION": decided.option.cuda or "",
        "TF_CUDNN_VERSION": "8",
        "TF_CUDA_COMPUTE_CAPABILITIES": capabilities,
        "TF_CUDA_PATHS": "/usr/local/cuda,/usr",
    }


def _base_image(text: str | None) -> str:
    if text and not re.fullmatch(r"[\w][\w.:/-]*@sha256:[0-9a-f]{64}", text.strip()):
        raise BadInput(
            f"--base-image cannot be {text!r}: a tag alone may name another image tomorrow.",
            "Give NAME@sha256:DIGEST, as `docker images --digests` shows it.",
        )
    return (text or "").strip()


def _job(
    decided: Decided,
    recipe: str,
    archives: Iterable[Archive],
    flags: Iterable[str],
    stages: Iterable[Stage],
    answers: dict[str, str],
) -> Job:
    target = decided.target
    # `--copt` reaches target code only. Lite adds -msse4.2 unless it finds exactly `--copt=-mno-sse4.2`.
    copts = [*target.cflags, *["-mno-sse4.2"] * ("sse4_2" not in cpu.usable(target.features))]
    return Job(
        format=1,
        recipe=recipe,
        archives=tuple(archives),
        cflags=tuple(target.cflags),
        flags=(*flags, *(f"--copt={flag}" for flag in copts)),
        stages=tuple(stages),
        qemu=cpu.qemu_model(target.features),
        configure=_ANSWERS | answers,
        dispatched=tuple(table(decided.settings, "bazel/dispatched", dict[str, str])),
        python=decided.option.python,
    )


def _step(decided: Decided, job: Job, patch_labels: Iterable[str]) -> Step:
    option, settings = decided.option, decided.settings
    files = recipe_files(settings, "common", job.recipe)
    files |= {f"bazel/{path}": text for path, text in recipe_files(settings, "bazel").items() if "/" not in path}
    files = {path: text for path, text in files.items() if not path.endswith(".toml")}
    files |= patches(settings, "tensorflow", *patch_labels) | {JOB_FILE: pretty_json(job).decode()}
    return Step(option.package, option.tensorflow, "compiled", "bazel", label=decided.label, files=files)


def _conda_bazel(decided: Decided, version: str) -> tuple[Input, ...]:
    return decided.locks.files(Need(f"bazel-{version}", "conda", (f"bazel={version}",)))


def _image(decided: Decided, name: str, compiler: Sequence[str], more: Iterable[str] = ()) -> tuple[Input, ...]:
    """Without a `compiler`, only the tools that go beside a base image's own compiler and linker."""
    tools = (_TOOLS if compiler else _TOOLS.replace("binutils", "binutils_impl_linux-64")).split()  # no plain `ld`
    sysroot = [f"sysroot_linux-64={decided.target.glibc}"] if compiler else []
    kind = re.sub(r"xx|\W", "", re.sub("^gxx", "gcc", compiler[0])) if compiler else "tools"
    specs = [f"python={decided.option.python}", *compiler, *sysroot, *tools, *more]
    return _locked(decided, f"{name}-{kind}-{_tag(decided)}", specs)


def _tag(decided: Decided) -> str:
    return "py" + decided.option.python.replace(".", "")


def _locked(decided: Decided, name: str, specs: Iterable[str], python: str | None = None) -> tuple[Input, ...]:
    """PyPI wheels for a `python`, or else a conda environment."""
    glibc = decided.target.glibc
    name += "" if glibc == "2.28" else f"-glibc{glibc}"
    return decided.locks.files(Need(name, "wheels" if python else "conda", tuple(specs), python, glibc))
