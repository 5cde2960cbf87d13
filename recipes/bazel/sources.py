"""Unpacks and patches the sources. Bazel goes by content, so unpacking them again recompiles only what changed."""

import shutil
import subprocess
import sysconfig
import tempfile
import zipfile
from pathlib import Path

INPUTS = Path("/state/inputs")
TREE = INPUTS / "source"
_RECIPE = Path("/recipe")


def prepare(job, stamp):
    stamp_file = INPUTS / "stamp"
    if stamp_file.exists() and stamp_file.read_text() == stamp:
        return
    if INPUTS.exists():
        subprocess.run(["chmod", "-R", "u+w", INPUTS], check=True)
        shutil.rmtree(INPUTS)
    INPUTS.mkdir()
    for archive in job["archives"]:
        unpack(Path("/in", archive["file"]), INPUTS / archive["folder"], tuple(archive["only"]))
    shutil.copytree(sysconfig.get_path("include"), INPUTS / "python" / "include")
    for patch in sorted(_RECIPE.glob("patches/*.patch")):
        print("Applying", patch.name, flush=True)
        subprocess.run(["patch", "-p1", "--batch", "--forward", "--fuzz=0", "-s", "-i", patch], cwd=TREE, check=True)
    if (_RECIPE / "offline").exists():
        shutil.copytree(_RECIPE / "offline", TREE / "offline", copy_function=shutil.copyfile)
        (TREE / "offline" / "precompiling_clang.py").chmod(0o755)
        (TREE / "offline" / "WORKSPACE.bazel").replace(TREE / "WORKSPACE")
    stamp_file.write_text(stamp)


def unpack(archive, folder, only):
    """Wheels merge into `folder`, all of them or `only` some paths. Other archives lose their one top folder."""
    if archive.suffix == ".whl":
        with zipfile.ZipFile(archive) as wheel:
            wheel.extractall(folder, [name for name in wheel.namelist() if name.startswith(only or "")])
        return
    scratch = Path(tempfile.mkdtemp(dir=INPUTS))
    if archive.suffix == ".deb":
        data = subprocess.run(["ar", "p", archive, "data.tar.xz"], stdout=subprocess.PIPE, check=True).stdout
        subprocess.run(["tar", "-xJ", "--no-same-owner", "-C", scratch], input=data, check=True)
    elif archive.suffix == ".zip":
        shutil.unpack_archive(archive, scratch)
    elif ".tar" in archive.suffixes:
        subprocess.run(["tar", "-xf", archive, "--no-same-owner", "-C", scratch], check=True)
    else:
        shutil.copyfile(archive, scratch / folder.name)
        (scratch / folder.name).chmod(0o755)
    entries = list(scratch.iterdir())
    (entries[0] if len(entries) == 1 and entries[0].is_dir() and archive.suffix != ".deb" else scratch).rename(folder)
    shutil.rmtree(scratch, ignore_errors=True)
