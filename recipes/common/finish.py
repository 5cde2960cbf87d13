"""Turns a folder laid out like a wheel into the step's wheel: `finish.py FOLDER [--search LIBDIR]...`."""

import argparse
import os
import re
import sys
from pathlib import Path

import libraries
import pack
import record


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--search", type=Path, action="append", default=[], help="bundle libraries from here too")
    parser.add_argument("--beside", type=Path, help="a folder of other wheels, whose libraries are linked in place")
    parser.add_argument("--no-bundle", action="store_true", help="leave every other library to the node")
    arguments = parser.parse_args()
    folder, name, version = arguments.folder.resolve(), os.environ["PACKAGE"], os.environ["VERSION"]

    stem = name.replace("-", "_")
    search = [] if arguments.no_bundle else [*arguments.search, Path(sys.prefix, "lib")]
    bundled = libraries.make_portable(folder, folder / f"{stem}.libs", search, arguments.beside)

    (found,) = folder.glob("*.dist-info")
    info = folder / f"{stem}-{version}.dist-info"
    found.rename(info)
    for leftover in ("INSTALLER", "REQUESTED", "RECORD", "direct_url.json"):
        (info / leftover).unlink(missing_ok=True)
    python = "cp{}{}".format(*sys.version_info)
    tag = f"{python}-{python}-linux_x86_64"
    (info / "WHEEL").write_text(f"Wheel-Version: 1.0\nGenerator: tfwheels\nRoot-Is-Purelib: false\nTag: {tag}\n")
    (info / "METADATA").write_text(metadata((info / "METADATA").read_text(), name, version))
    record.write(info, bundled)
    pack.pack(folder, info, Path("/out", f"{stem}-{version}-{tag}.whl"))


def metadata(text, name, version):
    requires = "".join(f"\nRequires-Dist: {requirement}" for requirement in os.environ.get("REQUIRES", "").split())
    text = re.sub(r"(?m)^Name: .*", f"Name: {name}", text, count=1)
    return re.sub(r"(?m)^Version: .*", f"Version: {version}{requires}", text, count=1)


if __name__ == "__main__":
    main()
