"""The part of the Bazel driver that runs in the image: `main.py prepare`, `main.py fetch` or `main.py build`.

It reads what to build from job.json beside it, and how to use this machine from /work/host.json. Lines that start
with `::` are for the driver outside.
"""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import flags
import sources
from server import Bazel

JOB = json.loads(Path(__file__).with_name("job.json").read_text())
HOST = json.loads(Path("/work/host.json").read_text())
_KERNEL_WEIGHT = 3  # an average kernel takes about three times as long as any other file


def tell(event, *values):
    print(f"\n::{json.dumps([event, *values])}", flush=True)


def prepare():
    tell("phase", "unpacking")
    sources.prepare(JOB, HOST["sources"])


def fetch():
    """Analysis with the real flags downloads what the build needs and no more."""
    tell("phase", "downloading")
    with Bazel(JOB, HOST, "/work/base") as bazel:  # an empty base, so that the log leaves nothing out
        bazel.configure()
        bazel.run("build", "--nobuild", "--experimental_workspace_rules_log_file=/work/downloads.log", *targets())


def build():
    prepare()
    with Bazel(JOB, HOST, "/state/base") as bazel:
        bazel.configure()
        tell("phase", "checking the compiler's flags")
        compiles = flags.compiles(bazel.output("aquery", "--output=jsonproto", *flags.query(targets())))
        if refused := flags.above_target(compiles, JOB["cflags"], JOB["dispatched"]):
            tell("refused", refused)
            sys.exit(1)
        finished = threading.Event()
        threading.Thread(target=count, args=(compiles, bazel.execution_root, finished), daemon=True).start()
        for stage in JOB["stages"]:
            tell("phase", stage["title"])
            bazel.run("build", *stage["targets"])
            for library in stage["load"]:
                load(library)
        finished.set()
    tell("phase", "packaging")
    subprocess.run(["bash", "-euo", "pipefail", "/recipe/package.sh"], cwd=sources.TREE, check=True)
    print(f"Unpacking, checking and packaging used {sum(os.times()[:4]):.0f} CPU-seconds.")


def targets():
    return [target for stage in JOB["stages"] for target in stage["targets"]]


def count(compiles, root, finished):
    """Bazel's own total grows as it goes and starts again at each stage, so count the object files instead."""
    weights = {os.path.join(root, c.output): _KERNEL_WEIGHT if "/core/kernels/" in c.source else 1 for c in compiles}
    while True:
        done = [weight for path, weight in weights.items() if os.path.exists(path)]
        tell("progress", len(done), len(weights), sum(done), sum(weights.values()))
        if finished.wait(10):
            return


def load(library):
    """A library that dies on the target's CPU, or lacks a symbol, is better found before the kernels than after."""
    code = "import ctypes, os, sys; ctypes.CDLL(sys.argv[1], os.RTLD_NOW)"
    argv = [*HOST["emulator"], os.path.realpath(sys.executable), "-S", "-c", code, library]
    subprocess.run(argv, cwd=sources.TREE, check=True)
    tell("loaded", os.path.basename(library))


def stay_nice():
    """Linux shares the CPU among sessions first, and Bazel starts one for every action, which would undo `nice`."""
    while os.nice(0) > 0:
        for group in Path("/proc").glob("[0-9]*/autogroup"):
            with suppress(OSError):
                if group.read_text().endswith("nice 0\n"):
                    group.write_text(str(os.nice(0)))
        time.sleep(0.2)


if __name__ == "__main__":
    threading.Thread(target=stay_nice, daemon=True).start()
    try:
        {"prepare": prepare, "fetch": fetch, "build": build}[sys.argv[1]]()
    except subprocess.CalledProcessError as error:
        print(f"error: {os.path.basename(error.cmd[0])} ended with status {error.returncode}", flush=True)
        sys.exit(128 - error.returncode if error.returncode < 0 else error.returncode)
