"""Starts Bazel with the job's flags, and stops it so that its state is saved."""

import os
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from sources import INPUTS, TREE

_CONDA = Path("/opt/bazel")
_RC = Path("/work/bazelrc")
_TEN_YEARS = 10 * 365 * 86400


class Bazel:
    def __init__(self, job, host, output_base):
        self.job, self.pid_file = job, Path(output_base, "server", "server.pid.txt")
        shutil.rmtree(self.pid_file.parent, ignore_errors=True)  # after a kill, its process ID is another's
        startup = [f"--bazelrc={_RC}", "--nohome_rc", "--nosystem_rc", f"--output_base={output_base}"]
        self.start = [_program(), "--output_user_root=/state/bazel/share/bazel", *startup, *host["startup"]]
        _RC.write_text("".join(f"build {shlex.quote(flag)}\n" for flag in [*job["flags"], *host["flags"]]))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(OSError):  # it may never have started
            status = Path("/proc", self.pid_file.read_text().strip(), "stat").read_text().rpartition(")")[2].split()
            print(f"Bazel and its actions used {sum(map(int, status[11:15])) // 100} CPU-seconds.", flush=True)
        subprocess.run([*self.start, "shutdown"], cwd=TREE)

    def configure(self):
        """With every answer in the environment, and nothing on standard input to wait for."""
        if (TREE / "configure.py").exists():
            shim = Path("/work/shim/bazel")  # the script asks `bazel` for its version
            shim.parent.mkdir(exist_ok=True)
            shim.write_text(f'#!/bin/bash\nexec {self.start[0]} "$@"\n')
            shim.chmod(0o755)
            env = {**os.environ, **self.job["configure"], "PATH": f"{shim.parent}:{os.environ['PATH']}"}
            subprocess.run([sys.executable, "configure.py"], cwd=TREE, env=env, stdin=subprocess.DEVNULL, check=True)

    def run(self, *arguments):
        subprocess.run([*self.start, *arguments], cwd=TREE, check=True)

    def output(self, *arguments):
        return subprocess.run([*self.start, *arguments], cwd=TREE, stdout=subprocess.PIPE, check=True).stdout

    @property
    def execution_root(self):
        return self.output("info", "execution_root").decode().strip()


def _program():
    """Bazel's own release binary, or else conda-forge's."""
    if not _CONDA.exists():
        return str(INPUTS / "bazel" / "bazel")
    # conda-forge's helpers work only from the install base that it ships, beside its lib/. Bazel also wants that
    # base dated over nine years ahead, which it no longer is, so we keep a copy that we may date.
    copy = Path("/state/bazel")
    if not (copy / "lib").exists():
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(_CONDA / "share/bazel/install", copy / "share/bazel/install")
        (copy / "lib").symlink_to(_CONDA / "lib")
    date = time.time() + _TEN_YEARS
    for path in (copy / "share/bazel/install").rglob("*"):
        os.utime(path, (date, date))
    os.environ["JAVA_HOME"] = str(_CONDA / "lib/jvm")
    return str(_CONDA / "bin/bazel-real")
