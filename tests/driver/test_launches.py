"""What the command asks of NVIDIA's driver, on cards that the test machine need not have."""

import math
import os
import re

import pytest

from tests.driver.stand_in import JOBS, check_refused_locks, job_words, watch
from tests.faults.jobs import replay
from tests.faults.outputs import check_recording, read_outputs
from tests.live.lab import Lab
from tests.support import ROOT, imaging, stage

pytestmark = pytest.mark.unsanitized


def count_blocks(calls, pattern):
    """Of each launch of the kernels whose names have the pattern."""
    return [math.prod(each.blocks) for each in calls.launches() if re.search(pattern, each.kernel)]


@pytest.mark.parametrize("capability", [75, 86, 90])
def test_every_job_keeps_to_the_limits_of_each_card(lab, capability):
    kernels = set()
    for name in JOBS:
        calls = watch(lab.runner, *job_words(lab, name), capability=capability)
        assert calls.count("retain") == {(): 1}
        assert set(calls.count("load").values()) == {1}
        kernels |= {each.kernel for each in calls.launches()}
    assert len(kernels) > 30


def test_memory_that_cannot_be_page_locked_still_carries_the_frames(cpu):
    check_refused_locks(cpu)


def big_job(runner, **beamform):
    """256 x 256 pairs for each of a million pixels: 69,000 million terms."""
    grid = {"x_m": [-0.01, 0.01, 1024], "z_m": [0.001, 0.003, 1024]}
    source = replay(runner.folder, 1, (256, 256, 64))
    whole = stage("up", "upload", transmits_per_stream=256)
    return runner.config([source, whole, *imaging(grid, **beamform)])


def test_a_long_sum_is_cut_only_for_a_card_with_a_watchdog(cpu):
    config, sums = big_job(cpu), "sum_tile|direct"
    whole, cut = (watch(cpu, "run", config, watchdog=has) for has in (False, True))
    assert len(count_blocks(whole, sums)) == 1 and not whole.count("submit")
    pieces = count_blocks(cut, sums)
    assert sum(pieces) == sum(count_blocks(whole, sums))
    assert cut.count("submit")[()] >= len(pieces)
    # A card of 14 multiprocessors sums over 20,000 million terms a second, even without tables.
    assert 256**2 * 1024**2 * max(pieces) / sum(pieces) / 2e10 < 0.5
    unwatched = watch(cpu, "run", config, watchdog=True, env={"SONOPIPE_WATCHDOG_S": "0"})
    assert len(count_blocks(unwatched, sums)) == 1


def test_a_limit_that_is_no_time_is_refused(lab):
    words = job_words(lab, "channels")
    calls = watch(lab.runner, *words, status=2, env={"SONOPIPE_WATCHDOG_S": "soon"})
    assert "SONOPIPE_WATCHDOG_S: need a number of seconds" in calls.result.stderr


def test_the_cpu_is_described_with_what_the_machine_lacks(cpu, has_gpu):
    refusal = cpu(
        "check", ROOT / "configs/demo.json", "--device", "cuda", status=0 if has_gpu else 2
    )
    if "install NVIDIA's driver" not in refusal.stderr:
        pytest.skip("there is a driver, or the build has no CUDA")
    result = cpu("check", ROOT / "configs/demo.json", "--device", "auto")
    assert "; no NVIDIA driver)" in result.stdout and not result.stderr


def test_what_kernels_are_given_is_laid_out_alike_on_windows():
    """There `long` has 32 bits, and bit-fields are packed differently."""
    unlike = re.compile(
        r"^ +(?:const |unsigned )*(?:long (?!long)[^=(;]*|(?:\w+ )+\w+ : \d+);", re.M
    )
    assert unlike.search("    long count;") and unlike.search("    unsigned is_last : 1;")
    files = [*ROOT.glob("base/*.h"), *ROOT.glob("model/**/*.h"), *ROOT.glob("kernels/**/*.h")]
    files += ROOT.glob("kernels/**/*.cu*")
    assert [(p, found) for p in files if (found := unlike.findall(p.read_text()))] == []


@pytest.mark.parametrize("name", [*JOBS, "codes", "motion"])
def test_the_smallest_pieces_give_the_same_outputs(gpu, name):
    with Lab(gpu) as lab:
        words = job_words(lab, name)
    outputs = []
    for limit in "0", "1e-9":
        gpu(*words, env=os.environ | {"SONOPIPE_WATCHDOG_S": limit})
        outputs.append(read_outputs(gpu.folder / "out"))
    for file, whole in outputs[0].items():
        if file.endswith((".h5", ".uff")):
            check_recording(outputs[1][file], whole, is_whole=True, is_exact=False)
