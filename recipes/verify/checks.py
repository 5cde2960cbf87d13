"""What the scripts share. Each runs the checks named on its command line; a check returns what it found."""

import importlib
import json
import os
import sys
import sysconfig
import traceback
from pathlib import Path

RESULTS = "/work/results"
NAMES = {
    "train.py": ["dependencies", "matmul", "train"],
    "infer.py": ["dependencies", "infer"],
    "horovod": ["ranks", "allreduce-fp32", "allreduce-fp16", "broadcast", "equal-weights"],
}


def run(functions):
    for name in sys.argv[1:]:
        try:
            result = True, functions[name.replace("-", "_")]()
        except Exception as error:
            traceback.print_exc()
            result = False, " ".join(f"{type(error).__name__}: {error}".split())[:400]
        Path(RESULTS, f"{name}.{os.getpid()}").write_text(json.dumps(result))
        if not result[0]:
            sys.exit(1)  # the launcher then stops the other rank, which may be waiting for this one


def dependencies():
    """Import every package that has compiled code, since any of them may have been built for a newer CPU."""
    site = Path(sysconfig.get_paths()["platlib"])
    modules = {path.relative_to(site).parts[0].split(".")[0] for path in site.rglob("*.cpython-*.so")}
    modules |= {path.relative_to(site).parts[0].split(".")[0] for path in site.rglob("*.abi3.so")}
    for module in sorted(filter(str.isidentifier, modules)):
        importlib.import_module(module)
    return f"{len(modules)} compiled packages load"
