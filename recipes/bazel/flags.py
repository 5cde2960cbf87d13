"""Checks Bazel's real command lines for instructions that the target lacks."""

import json
import os
import re
import subprocess
from collections import namedtuple
from fnmatch import fnmatch
from functools import lru_cache

Compile = namedtuple("Compile", "source output machine_flags")

_TOOL = re.compile(r"bazel-out/(host|[^/]*-exec[^/]*)/")
_INSTRUCTION_SET = re.compile(r"^#define __([A-Z][A-Z0-9_]*)__ 1$", re.MULTILINE)


def query(targets):
    return ["--noinclude_artifacts", 'mnemonic("CppCompile", deps({}))'.format(" + ".join(targets))]


def compiles(aquery_json):
    """Every compile, including those of the build's own tools."""
    found = []
    for action in json.loads(aquery_json).get("actions", []):
        words = action["arguments"]
        pairs = zip(words, words[1:])
        machine_flags = tuple(
            word for before, word in pairs if word.startswith("-m") and "-mllvm" not in (before, word)
        )
        found.append(Compile(words[words.index("-c") + 1], words[words.index("-o") + 1], machine_flags))
    return found


@lru_cache(maxsize=None)
def instruction_sets(machine_flags):
    """Ask the compiler: only it knows what `-march=haswell -mno-avx2` leaves switched on."""
    argv = [os.environ["CC"], *machine_flags, "-dM", "-E", "-x", "c", os.devnull]
    return frozenset(_INSTRUCTION_SET.findall(subprocess.check_output(argv, text=True)))


def above_target(all_compiles, cflags, dispatched):
    """The source files that would be compiled for more than `cflags` allow, each with what it would need."""
    allowed, refused = instruction_sets(tuple(cflags)), {}
    for source, output, machine_flags in all_compiles:
        extra = instruction_sets(machine_flags) - allowed
        if extra and not _TOOL.match(output) and not any(fnmatch(source, pattern) for pattern in dispatched):
            refused[source] = sorted(extra)
    return refused
