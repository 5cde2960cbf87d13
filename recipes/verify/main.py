"""Installs /wheels afresh and runs them on the target's CPU. job.json says how; each check is printed as it ends."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import checks

JOB = json.loads(Path("/recipe/job.json").read_text())
PYTHON = "/work/venv/bin/python"
_HOURS = 2  # after which a run counts as hanging; a Core 2 that emulates needs a good part of one


def report(name, status, detail=""):
    print("\n::check", json.dumps({"name": name, "status": status, "detail": detail}), flush=True)
    return status == "passed"


def install():
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "/work/venv"], check=True)
    pip = [sys.executable, "-m", "pip", "--python", PYTHON, "--disable-pip-version-check", "--no-cache-dir"]
    offline = ["--quiet", "--no-compile", "--no-index", "--find-links", "/wheels", "-r", "/wheels/requirements.txt"]
    for name, arguments, detail in (
        ("install", ["install", *offline], "pip, with no index and every hash checked"),
        ("pip-check", ["check"], "the versions fit together"),
    ):
        result = subprocess.run([*pip, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        print(result.stdout)
        failure = " ".join(result.stdout.split())[:400]
        yield report(name, "failed", failure) if result.returncode else report(name, "passed", detail)


def canary(prefix, code):
    """The exit status of one instruction. Its crash stays out of the log, where it would look like a fault."""
    argv = [*prefix, sys.executable, "-S", "/recipe/canary.py", code]
    return subprocess.run(argv, capture_output=True).returncode


def choose_cpu():
    """The words that run a program on the target's CPU, or None and the reason why nothing can."""
    emulator = JOB["emulator"]
    if emulator and not any(canary(emulator, code) for _, code in [("", "90"), *JOB["has"]]):
        model, *added = emulator[-1].split(",")
        return emulator, f"QEMU's {model}" + f" with {len(added)} more features" * bool(added)
    if JOB["no_emulator"]:
        return None, JOB["no_emulator"]
    if JOB["builder_fits"]:
        return [], "this machine's CPU"
    return None, "Neither this CPU nor this QEMU has all of the target's features. Verify on a machine that does."


def enforces_cpu(prefix, place):
    """A CPU that ran the instruction above the target would let a bad wheel pass."""
    if not JOB["lacks"]:
        return True
    label, code = JOB["lacks"][0]
    if canary(prefix, code) == -signal.SIGILL:
        return report("canary", "passed", f"{place} refuses {label}")
    if prefix:
        return report("canary", "failed", f"{place} ran {label}, which the target lacks")
    report("canary", "not-run", f"{place} has {label}, which the target lacks. Use a newer QEMU, or such a machine.")
    return True


def run(names, argv, ranks, place):
    """A check passes only if every rank says so."""
    results = Path(checks.RESULTS)
    results.mkdir(exist_ok=True)
    status = subprocess.run(["timeout", "--kill-after=30", f"{_HOURS}h", *argv, *names]).returncode
    died = "died of an illegal instruction" if status in (-signal.SIGILL, 128 + signal.SIGILL) else f"ended ({status})"
    for name in names:
        said = [json.loads(path.read_text()) for path in results.glob(f"{name}.*")]
        failures = [detail for passed, detail in said if not passed]
        if failures or len(said) != ranks:
            report(name, "failed", failures[0] if failures else f"the run {died} before this check was through")
        else:
            report(name, "passed", f"{said[0][1]}, on {place}")
    if status:
        report("exit", "failed", f"the run {died}")


def main():
    os.environ.update(TF_USE_LEGACY_KERAS="1" if any(Path("/wheels").glob("tf_keras-*")) else "0", MPI=JOB["mpi"])
    os.environ["PATH"] = "/work/venv/bin:/opt/mpi/bin:" + os.environ["PATH"]
    os.environ["LD_LIBRARY_PATH"] = "/opt/mpi/lib:/driver:/opt/toolchain/lib"  # what a node would supply
    script, launch = f"/recipe/{JOB['script']}", JOB["launch"]
    ranks = 2 if launch else 1
    names = checks.NAMES[JOB["script"]] + checks.NAMES["horovod"] * bool(launch)
    if not all(install()):
        return
    prefix, place = choose_cpu()
    if prefix is None:
        for name in ["canary", *names]:
            report(name, "not-run", place)
    elif enforces_cpu(prefix, place):
        if prefix:  # compiling the imported modules here is several times as fast as under the emulator
            subprocess.run([PYTHON, script], capture_output=True)
        on_cpu = ["env", "CUDA_VISIBLE_DEVICES=-1", *prefix]
        run(names, [*launch, *on_cpu, PYTHON, script], ranks, place)
    gpu_names = ["gpu", *["gpu-allreduce"] * bool(launch)] * JOB["cuda"]
    if JOB["gpu"]:
        run(gpu_names, [PYTHON, script], 1, "this machine's GPU")
    else:
        for name in gpu_names:
            report(name, "not-run", "This machine has no NVIDIA GPU. Run `tfwheels verify` on one that has.")


if __name__ == "__main__":
    main()
