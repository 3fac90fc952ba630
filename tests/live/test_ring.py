"""What is particular to shm://."""

import mmap
import os
import resource
import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.live.lab import GRID, acquire, error_db, noise, ring_file, save, tallies
from tests.support import imaging

# Offsets in producer/ring.h.
VERSION_AT, N_SLOTS_AT, SLOTS_AT, SLOT_BYTES = 8, 16, 192, 64


def poke(endpoint, offset, data):
    with ring_file(endpoint).open("r+b") as file, mmap.mmap(file.fileno(), 0) as ring:
        ring[offset : offset + len(data)] = data


def wait_for_ring(run, endpoint):
    def has_magic():
        with ring_file(endpoint).open("rb") as file:
            return file.read(8) == b"sonoring"

    run.wait_until(lambda: ring_file(endpoint).exists() and has_magic())


def start(lab, frames, **keys):
    endpoint = lab.endpoint("shm")
    run = lab.run([acquire(endpoint, frames, **keys), save()])
    wait_for_ring(run, endpoint)
    return endpoint, run


@pytest.mark.parametrize("skip", [False, True])
def test_1000_frames_through_a_ring_of_8(device_lab, skip):
    lab = device_lab
    frames, endpoint = noise(1000), lab.endpoint("shm")
    stages = [acquire(endpoint, frames, n_slots=8), *imaging(GRID), save(), save("raw", input="rf")]
    run = lab.run(stages)
    wait_for_ring(run, endpoint)
    path, words = lab.raw(frames)
    lab.runner("send", path, endpoint, *words, "--set", f"send.skip={str(skip).lower()}")
    row = run.finish()["rf"]
    out, raw = lab.saved("out.h5"), lab.saved("raw.h5")
    sequences = out["sequence"]
    assert row["skipped"] == 1000 - len(sequences) and (skip or len(sequences) == 1000)
    assert_array_equal(raw["sequence"], sequences)
    assert_array_equal(raw["data"], frames[sequences])
    for got, want in zip(out["data"], lab.replayed(frames, imaging(GRID))[sequences], strict=True):
        assert error_db(got, want) < -50
    for first, last in row.get("gaps", []):
        assert first - 1 in sequences and last + 1 in sequences
        assert not np.isin(range(first, last + 1), sequences).any()


def test_a_full_ring_skips_or_times_out_and_loses_nothing_unseen(lab, slow_disk):
    frames, endpoint = noise(30), lab.endpoint("shm")
    (lab.folder / "stall").touch()
    run = lab.run([acquire(endpoint, frames, n_slots=8), save()], env=slow_disk)
    wait_for_ring(run, endpoint)
    waiter = lab.producer(endpoint, frames, timeout_s=0.2)
    waiter.send(*range(8))
    assert waiter.begin(8) == "timeout"
    waiter.kill()
    skipper = lab.producer(endpoint, frames, skip=True)
    assert [skipper.offer(sequence) for sequence in range(8, 30)] == ["skipped"] * 22
    skipper.end()
    (lab.folder / "stall").unlink()
    assert run.finish()["rf"]["skipped"] == 22
    assert_array_equal(lab.saved("out.h5")["data"], frames[:8])


def test_the_ring_is_private(lab):
    endpoint, _ = start(lab, noise(1))
    assert ring_file(endpoint).stat().st_mode & 0o777 == 0o600
    ring_file(endpoint).chmod(0o666)
    producer = lab.producer(endpoint, noise(1))
    assert producer.opened == "error" and "open to other users" in producer.error


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_another_users_ring_is_refused_and_left_alone(lab):
    endpoint = lab.endpoint("shm")
    ring_file(endpoint).write_text("theirs")
    os.chown(ring_file(endpoint), 54321, 54321)
    producer = lab.producer(endpoint, noise(1))
    assert producer.opened == "error" and "another user" in producer.error
    assert "another user" in lab.runner.run([acquire(endpoint, noise(1))], status=2).stderr
    assert ring_file(endpoint).read_text() == "theirs"


def test_one_producer_at_a_time(lab):
    frames = noise(1)
    endpoint, run = start(lab, frames)
    first, second = lab.producer(endpoint, frames), lab.producer(endpoint, frames)
    assert second.opened == second.begin(0) == "error" and "another producer" in second.error
    first.send(0)
    first.end()
    assert tallies(run.finish()["rf"]) == {"refused_producers": 1}


@pytest.mark.parametrize("shape", [(4, 8, 64), (8, 4, 128)])
def test_a_producer_of_another_shape_is_refused(lab, shape):
    endpoint, _ = start(lab, noise(1))
    producer = lab.producer(endpoint, noise(1, shape))
    assert producer.opened == "error" and "8192 bytes in 4 transmits" in producer.error


@pytest.mark.parametrize(("offset", "cause"), [(VERSION_AT, "version"), (N_SLOTS_AT, "damaged")])
def test_a_producer_checks_the_header(lab, offset, cause):
    endpoint, _ = start(lab, noise(1))
    poke(endpoint, offset, struct.pack("<Q", 2**60))
    producer = lab.producer(endpoint, noise(1))
    assert producer.opened == "error" and cause in producer.error


def test_a_damaged_ring_does_not_harm_the_run(lab):
    frames = noise(20)
    endpoint, run = start(lab, frames, n_slots=8)
    producer = lab.producer(endpoint, frames)
    poke(endpoint, 0, b"\xff" * 48)
    damage = [(2**63, 0, 0.0), (8192, 2**63, 0.0), (8192, 0, np.nan)]
    for slot, (n_bytes, sequence, timestamp_s) in enumerate(damage, start=3):
        at = SLOTS_AT + slot * SLOT_BYTES
        poke(endpoint, at + 16, struct.pack("<QQd", n_bytes, sequence, timestamp_s))
        poke(endpoint, at, struct.pack("<Q", 2**64 - slot))
    run.wait_for_text("bad message 3")
    producer.send(*range(20))
    producer.end()
    assert tallies(run.finish()["rf"]) == {"bad_messages": 3}
    assert_array_equal(lab.saved("out.h5")["data"], frames)


def test_memory_that_cannot_be_reserved_is_an_error_at_the_start(lab):
    endpoint = lab.endpoint("shm")
    result = lab.runner.run(
        [acquire(endpoint, noise(1), n_slots=1000), save()],
        status=2,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20)),
    )
    assert "cannot reserve 8.3 MB of /dev/shm" in result.stderr
    assert not ring_file(endpoint).exists() and not (lab.folder / "out.h5").exists()


def test_the_whole_ring_is_reserved(lab):
    endpoint, _ = start(lab, noise(1), n_slots=1000)
    entry = ring_file(endpoint).stat()
    assert 512 * entry.st_blocks >= entry.st_size > 1000 * 8192


def test_a_larger_backlog_holds_more_small_frames(lab):
    def n_slots(backlog_bytes):
        source = acquire(lab.endpoint("shm"), noise(1), backlog_bytes=backlog_bytes, batch_frames=1)
        plan = lab.runner("check", lab.runner.config([source, save()])).stdout
        return int(plan.split("a ring of ")[1].split()[0])

    assert 32e6 <= n_slots(256e6) * noise(1).nbytes < 33e6
    assert 128e6 <= n_slots(4 * 256e6) * noise(1).nbytes < 129e6
