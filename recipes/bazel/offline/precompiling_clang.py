#!/opt/toolchain/bin/python3 -IS
"""Clang, but it parses TensorFlow's large headers once instead of once for every file.

A file that includes one of the headers in $PRECOMPILE gets the first such, precompiled with the file's own options.
The choice follows from the sources and the command line alone, so the objects are the same on every builder.
Bazel does not hash this program: after an edit that changes objects, rename that variable.
"""

import fcntl
import hashlib
import os
import re
import subprocess
import sys

CLANG = os.path.realpath("/opt/toolchain/bin/clang")
KEPT = "/state/inputs/precompiled"  # goes when the sources are unpacked anew

_DIRECTIVE = re.compile(r'^[ \t]*#[ \t]*(if|endif|include|define)\w*[ \t]*["<]?([\w./-]*)', re.MULTILINE)
_PER_FILE = re.compile(r"-MD$|-frandom-seed=")
# Options that differ from one library to the next, and that mean nothing to the precompiled headers.
_INDIFFERENT = re.compile(
    r"-[IW]|-pthread$|-ftemplate-depth=|-D(AMD_ZENDNN|EIGEN_(ALTIVEC|NEON)_|ENABLE_ONEDNN_V3|MLIR_GENERATED_GPU_"
    r"|NO_LLVM_SUPPORT|TF_ENABLE_ACTIVITY_WATCHER|TF_USE_SNAPPY)"
)
_THREADS = "EIGEN_USE_THREADS"  # many files define it before their first #include; to the others it only adds classes
_ALLOCATOR = {
    "LD_PRELOAD": "/opt/toolchain/lib/libmimalloc.so",
    "MIMALLOC_ALLOW_LARGE_OS_PAGES": "1",
    "MIMALLOC_PURGE_DELAY": "-1",
}


def find(name, roots):
    return next((path for root in roots if os.path.isfile(path := os.path.join(root, name))), None)


def sure_includes(source, roots):
    """What `source` includes outside any #if. Nothing if it configures Eigen, which must come before Eigen is read."""
    names, queue = set(), [source]
    for path in queue:
        depth = 0 if path == source else -1  # a header has its guard
        with open(path, errors="replace") as file:
            directives = _DIRECTIVE.findall(file.read())
        for directive, name in directives:
            depth += {"if": 1, "endif": -1}.get(directive, 0)
            if depth <= 0 and directive == "define" and name.startswith("EIGEN_") and name != _THREADS:
                return set()
            if depth <= 0 and directive == "include" and name not in names:
                names.add(name)
                if name.startswith("tensorflow/") and (header := find(name, roots)):
                    queue.append(header)
    return names


def without(words, options):
    """Drops each of `options` and the value after it."""
    return [word for before, word in zip(["", *words], words) if word not in options and before not in options]


def precompiled(header, words):
    """Makes the file, unless another compile has. None if the header does not compile on its own."""
    options = [word for word in without(words, ("-MF", "-c", "-o")) if not _PER_FILE.match(word)]
    deciding = {word for word in without(options, ("-iquote", "-isystem")) if not _INDIFFERENT.match(word)}
    key = hashlib.sha256(repr([os.getcwd(), header, sorted(deciding)]).encode()).hexdigest()
    path = os.path.join(KEPT, f"{os.path.basename(header)}-{key[:16]}.pch")
    os.makedirs(KEPT, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if os.path.exists(path):
            return path
        shared = [word for word in options if not (word.startswith("-D") and _INDIFFERENT.match(word))]
        making = ["-fpch-instantiate-templates", "-Xclang", "-fno-pch-timestamp", "-x", "c++-header", header]
        return path if succeeds([*shared, *making, "-o", path]) else None


def succeeds(words):
    status = subprocess.call([CLANG, *words], stderr=subprocess.DEVNULL)
    if status not in (0, 1):  # killed, most likely for memory: the outcome must not depend on that
        sys.exit(128 - status if status < 0 else status)
    return status == 0


def make_relative(dependency_file):
    """Clang lists what it precompiled by absolute path, which Bazel takes for an undeclared header."""
    with open(dependency_file) as file:
        text = file.read()
    with open(dependency_file, "w") as file:
        file.write(text.replace("/proc/self/cwd/", ""))


def main(words):
    source = words[words.index("-c") + 1] if "-c" in words[:-1] else ""
    if source.endswith(".cc") and "-MF" in words:
        os.environ.update(_ALLOCATOR)
        roots = [word for before, word in zip(words, words[1:]) if before == "-iquote"][:2]  # written and generated
        names = sure_includes(source, roots)
        if name := next((name for name in os.environ.get("PRECOMPILE", "").split(",") if name in names), None):
            threaded = [f"-D{_THREADS}=", *words]
            path = precompiled(find(name, [*roots, "/opt/libs/include"]), threaded)
            if path and succeeds(["-include-pch", path, *threaded]):
                make_relative(words[words.index("-MF") + 1])
                return
    os.execv(CLANG, [CLANG, *words])  # any error is then told about the file as it was written


if __name__ == "__main__":
    main(sys.argv[1:])
