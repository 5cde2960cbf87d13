"""The release's promises that take a real build to check."""

from pathlib import Path

import pytest
from released_wheels import key_paths, released_keys
from support import tfwheels_json

REAL = Path(__file__).parent.parent / "released" / "stored" / "real"


def test_build_prints_its_released_keys(built):
    assert released_keys("build") <= key_paths(built)


@pytest.mark.parametrize("task", ["fetch", "lock"])
def test_a_task_that_needs_the_registries_prints_its_released_keys(built, task, tmp_path):
    report = tfwheels_json(task, "--target=legacy-cpu", f"--custom={tmp_path}")
    assert released_keys(task) <= key_paths(report)


@pytest.mark.long
def test_a_manifest_of_the_release_rebuilds_to_the_same_bytes():
    (manifest,) = REAL.glob("horovod-*.intoto.json")
    assert tfwheels_json("rebuild", manifest)["identical"]
