"""Compares our kernels with TensorFlow's: `compare.py SEEDS [KIND]...`. Prints JSON by kind.

It takes each build of the arithmetic that this CPU runs, or the one that $LEVEL names.
"""

import json
import os
import sys

import cases
import numpy as np
import tensorflow as tf
import tfwheels_tuning
from tensorflow.python.eager import context
from tfwheels_tuning import native

# oneDNN's kernels check too few arguments to be given bad ones, and some drop a NaN.
IS_PLAIN = os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "0"
EXACT_KINDS = ("transpose", "select", "uniform")
# TensorFlow's fused MatMul reads past the end of a bias that is too short, and its Transpose ends
# the process on a negative axis.
UNCHECKED_KINDS = ("dense", "few_rows", "transpose")


def use_kernels(level):
    native.use_kernels(level)
    context.context()._clear_caches()
    context.context().clear_kernel_cache()
    cases.traced.cache_clear()


def levels():
    if "LEVEL" in os.environ:
        return [os.environ["LEVEL"]]
    newest = native.LEVELS.index(native.this_cpu().level)
    return native.LEVELS[: newest + 1]


def outcome(call, arguments):
    try:
        return [value.numpy() for value in tf.nest.flatten(call(*arguments))]
    except (tf.errors.OpError, ValueError) as error:
        return type(error).__name__


def difference(ours, theirs, *, exact):
    if isinstance(ours, str) or isinstance(theirs, str):
        words = [value if isinstance(value, str) else "a result" for value in (ours, theirs)]
        return None if words[0] == words[1] else "{} instead of {}".format(*words)
    for mine, other in zip(ours, theirs, strict=True):
        if mine.shape != other.shape:
            return f"shape {mine.shape} instead of {other.shape}"
        scale = np.abs(other[np.isfinite(other)]).max(initial=1)
        tolerance = 0 if exact else 2e-5 * scale
        if not np.allclose(mine, other, rtol=0, atol=tolerance, equal_nan=True):
            return f"values differ by {np.abs(mine - other).max()}"
    return None


def has_no_elements(arguments):
    return any(np.size(value) == 0 for value in arguments)


def tuned_calls():
    return sum(count.tuned for count in tfwheels_tuning.calls().values())


def compare(kind, seeds):
    drawn = []
    for seed in range(seeds):
        draw = cases.Draw(seed, is_harsh=IS_PLAIN)
        call, arguments = cases.KINDS[kind](draw)
        drawn.append((seed, call, arguments))
        if IS_PLAIN and not draw.is_large and kind not in UNCHECKED_KINDS:
            drawn.append((seed, call, draw.spoiled(arguments)))

    use_kernels(None)
    expected = [outcome(call, arguments) for _, call, arguments in drawn]
    failures = []
    before = tuned_calls()
    for level in levels():
        use_kernels(level)
        for (seed, call, arguments), theirs in zip(drawn, expected, strict=True):
            calls_so_far = tuned_calls()
            ours = outcome(call, arguments)
            if tuned_calls() == calls_so_far and has_no_elements(arguments):
                continue  # TensorFlow's own kernel ran, and may leave its result unwritten
            problem = difference(ours, theirs, exact=kind in EXACT_KINDS)
            if problem:
                shapes = [np.shape(value) for value in arguments]
                failures.append(f"{level}, seed {seed}, {shapes}: {problem}")
    return {"failures": failures, "tuned_calls": tuned_calls() - before}


if __name__ == "__main__":
    tf.config.threading.set_intra_op_parallelism_threads(3)
    kinds = sys.argv[2:] or cases.KINDS
    print(json.dumps({kind: compare(kind, int(sys.argv[1])) for kind in kinds}, indent=1))
