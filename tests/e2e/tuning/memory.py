"""Prints, as JSON, how many MiB a large graph gives back and how many repeated steps add."""

import json
import re
from pathlib import Path

import tensorflow as tf


def resident():
    kibibytes = re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return int(kibibytes) // 1024


def given_back_by_a_large_graph():
    @tf.function(autograph=False)
    def long_chain(x):
        for _ in range(200):
            x = tf.cumsum(x)
        return x

    x = tf.ones(3)
    traced = long_chain.get_concrete_function(x)
    blocks = [b"x" * 2**16 for _ in range(1600)]
    del blocks[:-1]  # the last one keeps the heap from shrinking by itself
    before = resident()
    traced(x)
    return before - resident()


def added_by_steps():
    step = tf.function(lambda x: tf.matmul(x, x, transpose_b=True)[0, 0], autograph=False)
    x = tf.ones([1024, 8])  # the product has 4 MiB
    for _ in range(3):
        step(x)
    before = resident()
    for _ in range(100):
        step(x)
    return resident() - before


if __name__ == "__main__":
    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.config.threading.set_intra_op_parallelism_threads(1)
    added = added_by_steps()
    print(json.dumps({"added": added, "given_back": given_back_by_a_large_graph()}))
