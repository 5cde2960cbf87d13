"""Unpacks the wheels in some folders so that they can be imported: `unpack.py DESTINATION FOLDER...`.

The image's own packaging tools stay in charge, so wheels of those are left out.
"""

import os
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def unpack(wheel, destination):
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            top, _, rest = member.filename.partition("/")
            if top.endswith(".data") and rest.startswith(("purelib/", "platlib/")):
                member.filename = rest.partition("/")[2] or "./"
            (destination / member.filename).parent.mkdir(parents=True, exist_ok=True)  # wheels share some folders
            archive.extract(member, destination)


if __name__ == "__main__":
    destination, *folders = map(Path, sys.argv[1:])
    destination.mkdir()
    wheels = [wheel for folder in folders for wheel in folder.glob("*.whl")]
    wheels = [wheel for wheel in wheels if not wheel.name.startswith(("pip-", "setuptools-", "wheel-"))]
    with ThreadPoolExecutor(int(os.environ["JOBS"])) as pool:
        list(pool.map(lambda wheel: unpack(wheel, destination), wheels))
