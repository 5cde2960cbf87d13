"""Applies the choices while TensorFlow is imported."""

import contextlib
import os
import warnings
from pathlib import Path

from tfwheels_tuning import native, rules

_applied = []


def choices():
    """Return what was chosen when TensorFlow was imported, and why."""
    return list(_applied) or rules.untuned("TensorFlow has not been imported with tuning")


@contextlib.contextmanager
def tuned_import(origin):
    """Tune the import of the TensorFlow whose __init__.py is at `origin`."""
    if _applied:  # TensorFlow's libraries load only once
        yield
        return
    chosen = _choose(Path(origin))
    values = {choice.name: choice.value for choice in chosen if choice.value}
    level = values.pop(rules.KERNELS, None)
    trims_heap = values.pop(rules.MEMORY, None)
    # Only C code sees these, and only during the import. So no child process inherits them, and
    # no launcher can carry them to a node with another CPU.
    for name, value in values.items():
        os.putenv(name, value)
    try:
        yield
        try:
            if rules.CONTRACTIONS in values:
                native.settle_contractions()
            if level:
                native.use_kernels(level)
            if trims_heap:
                native.trim_heap_after_graphs()
        except OSError as error:
            chosen = _failed(error)
        _applied.extend(chosen)
    finally:
        for name in values.keys() - os.environ.keys():
            os.unsetenv(name)


def _choose(origin):
    mode = rules.mode_of(os.environ)
    if mode is rules.Mode.OFF:
        return rules.untuned(f"{rules.SWITCH} is off")
    # The plugin fits one build of TensorFlow. Beside any other it could crash the process.
    wanted = (native.FOLDER / "built_for.txt").read_text().strip()
    if not (origin.parent.parent / wanted).is_dir():
        build = wanted[: -len(".dist-info")]
        return rules.untuned(f"this wheel is for {build}, and another TensorFlow was imported")
    try:
        cpu = native.this_cpu()
    except OSError as error:
        return _failed(error)
    return rules.choose(cpu, mode, os.environ)


def _failed(error):
    warnings.warn(
        f"TensorFlow runs without the kernels of tfwheels-tuning: {error}. "
        f"Install the wheelhouse again, or set {rules.SWITCH}=off.",
        stacklevel=2,
    )
    return rules.untuned(f"tuning failed: {error}")
