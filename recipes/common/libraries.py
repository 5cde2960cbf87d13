"""Makes a wheel's libraries independent of the builder: bundles what they need and rewrites their search paths."""

import hashlib
import os
import re
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

# Every node has these, and a second copy in one process would break it.
_SYSTEM = re.compile(r"(ld-linux-x86-64|lib(c|m|mvec|dl|rt|pthread|util|resolv|gcc_s|cuda|mpi|mpich))\.so")
_DYNSYM, _GLOBAL, _UNIQUE = 11, 1, 10


def make_portable(folder, private, search, beside):
    """Copy the libraries found in `search` to `private`, and return their original paths.

    Each copy gets a name of its own. With the usual one, it would clash with the node's version of the library.
    """
    needs = {path: needed(path) for path in binaries(folder)}
    places = {path.name: folder / path.relative_to(beside) for path in binaries(beside)} if beside else {}
    places.update((path.name, path) for path in needs)
    originals, waiting = [], [name for names in needs.values() for name in names]
    for name in waiting:
        original = next((place / name for place in search if (place / name).exists()), None)
        if original and name not in places and not _SYSTEM.match(name):
            places[name] = _copy(original, private)
            needs[places[name]] = needed(original)
            waiting += needs[places[name]]
            originals.append(original)
    with ThreadPoolExecutor(int(os.environ["JOBS"])) as pool:
        list(pool.map(lambda path: _relink(path, needs[path], places, private), needs))
    return originals


def binaries(folder):
    def is_linked(path):
        with path.open("rb") as file:
            header = file.read(18)
        return header[:4] == b"\x7fELF" and header[16] in (2, 3)  # a program or a shared library

    candidates = (path for path in folder.rglob("*") if path.suffix not in (".h", ".py") and path.is_file())
    return sorted(filter(is_linked, candidates))


def needed(path):
    return subprocess.run(["patchelf", "--print-needed", path], capture_output=True, text=True).stdout.split()


def _copy(original, private):
    data = bytearray(original.read_bytes())
    stem, dot, rest = original.name.partition(".so")
    copy = private / f"{stem}-{hashlib.sha256(data).hexdigest()[:8]}{dot}{rest}"
    if stem == "libstdc++":
        _unshare(data)
    private.mkdir(exist_ok=True)
    copy.write_bytes(data)
    copy.chmod(0o755)
    if b".debug_info" in data:
        subprocess.run(["x86_64-conda-linux-gnu-strip", "--strip-debug", copy], check=True)
    return copy


def _unshare(data):
    """Make unique symbols global. The loader shares unique ones with the node's libstdc++, which corrupts both."""
    (table,) = struct.unpack_from("<Q", data, 0x28)
    entry_size, count = struct.unpack_from("<HH", data, 0x3A)
    for header in range(table, table + count * entry_size, entry_size):
        kind, start, size = struct.unpack_from("<4xI16xQQ", data, header)
        if kind == _DYNSYM:
            for info in range(start + 4, start + size, 24):
                if data[info] >> 4 == _UNIQUE:
                    data[info] = _GLOBAL << 4 | data[info] & 0xF


def _relink(path, names, places, private):
    if not names:
        return
    ours = {name: places[name] for name in names if name in places}
    renames = [word for name, to in ours.items() if to.name != name for word in ("--replace-needed", name, to.name)]
    if path.parent == private:
        renames += ["--set-soname", path.name]
    folders = {os.path.relpath(place.parent, path.parent) for place in ours.values()}
    if path.name.startswith("libtensorflow_"):
        # TensorFlow opens the CUDA libraries by name, when it first meets a GPU.
        folders |= {os.path.relpath(it.parent, path.parent) for it in places.values() if "nvidia" in it.parts}
    rpath = ":".join(f"$ORIGIN/{folder}" for folder in sorted(folders))
    path.chmod(0o755)
    # DT_RPATH, unlike DT_RUNPATH, is read before LD_LIBRARY_PATH and serves the libraries below this one too.
    search = ["--force-rpath", "--set-rpath", rpath] if rpath else ["--remove-rpath"]
    subprocess.run(["patchelf", *renames, *search, path], check=True)
