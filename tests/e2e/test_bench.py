import pytest
from support import tfwheels_json

from tfwheels.bench.cpu_mask import cpu_mask, host_flags
from tfwheels.machine.sources import local_cpu_flags

QUICK = ("--rounds=4", "--seconds=0.01")


def test_a_variable_reaches_tensorflow(wheelhouse):
    flags = [
        "--env=TF_NUM_INTRAOP_THREADS=1 LD_PRELOAD=libgomp.so.1",
        "--threads=3",
        "--workload=matmul",
    ]
    report = tfwheels_json("bench", wheelhouse, *flags, *QUICK)
    plain, changed = (contender["facts"] for contender in report["contenders"])
    assert (plain["threads"], plain["openmp"]) == (3, [])
    assert changed["threads"] == 1 and changed["openmp"][0].startswith("libgomp")
    assert [len(result["seconds"]) for result in report["results"]] == [4, 4]


def test_onednn_is_reported_as_tuning_or_the_user_has_set_it(wheelhouse):
    flags = ["--env=TF_ENABLE_ONEDNN_OPTS=0", "--workload=matmul"]
    report = tfwheels_json("bench", wheelhouse, *flags, *QUICK)
    tuned, switched_off = (contender["facts"] for contender in report["contenders"])
    has_avx2 = "avx2" in local_cpu_flags()
    assert tuned["onednn"] is has_avx2
    assert switched_off["onednn"] is False


def test_tensorflow_and_its_tuning_see_the_cpu_that_was_asked_for(wheelhouse):
    obstacle = cpu_mask("haswell").obstacle(host_flags())
    if obstacle:
        pytest.skip(f"this machine cannot wear the mask: {obstacle}")
    flags = [f"--peer={wheelhouse}", "--cpu=core2", "--workload=matmul", "--threads=1"]
    report = tfwheels_json("bench", wheelhouse, *flags, *QUICK)
    (model,) = report["races"][0]["models"]
    # With no mask, a CPU that has all of Haswell's features gets oneDNN.
    assert model["ours"]["facts"]["onednn"] is False


@pytest.mark.long
def test_every_workload_against_the_official_wheel(wheelhouse):
    report = tfwheels_json("bench", wheelhouse, "--against=official", *QUICK)
    assert [result["status"] for result in report["results"]] == ["passed"] * 7 + ["not-run"]


@pytest.mark.long
@pytest.mark.parametrize("peer", ["official", "conda-forge"])
def test_nine_models_against_a_published_build(wheelhouse, peer):
    report = tfwheels_json("bench", wheelhouse, f"--peer={peer}", "--threads=1", *QUICK)
    (race,) = report["races"]
    assert len(race["models"]) == 9
    for model in race["models"]:
        assert len(model["ours"]["seconds"]) == len(model["peer"]["seconds"]) == 4
        assert model["peer"]["facts"]["tensorflow"] == model["ours"]["facts"]["tensorflow"]
