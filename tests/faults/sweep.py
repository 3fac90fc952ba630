"""Failing the calls of one job in turn, and judging each run."""

import errno
import os
import random
import re
import time
from dataclasses import dataclass, replace

from tests.faults.outputs import check_outputs, outline, read_outputs

CUDA_NO_MEMORY, CUDA_NO_KERNEL_IMAGE, CUDA_ILLEGAL_ADDRESS = 2, 209, 700


@dataclass(frozen=True)
class Fault:
    kind: str
    error: int
    cause: str | None  # a pattern for the message; None if the run must not notice
    names: str = ""  # a pattern for the calls that can fail so
    lasts: bool = False
    is_short: bool = False
    must_show: bool = False  # the run may not end well


def of_file(kind, error, **keys):
    return Fault(
        kind, error, f"(out/|rf|scan|first|tables|graph|shm).*{os.strerror(error)}", **keys
    )


NO_MEMORY = "memory|cannot start .* thread|Resource temporarily unavailable"
OF_CUDA = "CUDA|cublas|cusolver"
FAULTS = [
    Fault("memory", errno.ENOMEM, NO_MEMORY),
    Fault("memory", errno.ENOMEM, NO_MEMORY, lasts=True),
    of_file("write", errno.EIO, names="ftruncate"),
    of_file("write", errno.EIO, names="(?!ftruncate)", must_show=True),
    of_file("write", errno.ENOSPC, lasts=True, is_short=True, must_show=True),
    Fault("write", errno.EINTR, None, "pwrite"),
    Fault("write", 0, None, "pwrite", lasts=True, is_short=True),
    of_file("read", errno.EIO),
    Fault("read", errno.EINTR, None, "pread"),
    Fault("read", 0, None, "pread", lasts=True, is_short=True),
    Fault("cuda", CUDA_NO_MEMORY, OF_CUDA + "|memory", "cudaMalloc|cudaHostRegister|.*Create"),
    Fault("cuda", CUDA_NO_KERNEL_IMAGE, OF_CUDA, ".*LaunchKernel", must_show=True),
    Fault("cuda", CUDA_ILLEGAL_ADDRESS, OF_CUDA, "(?!.*LaunchKernel)"),
    Fault("cuda", CUDA_ILLEGAL_ADDRESS, OF_CUDA, lasts=True),
]


def choose(calls, kinds):
    """The first and the last call from each stack, with each fault that it can have.
    SONOPIPE_FAULTS is how many of those to draw, `stacks` for them all, or `calls` for every call.
    """
    wanted = os.environ.get("SONOPIPE_FAULTS", "20")
    calls = [call for call in calls if call.kind in kinds]
    if wanted != "calls":
        ends = [{call.stack: call for call in order}.values() for order in (calls[::-1], calls)]
        calls = sorted({*ends[0], *ends[1]}, key=lambda call: (call.stack, call.nth))
    trials = [
        (call, fault)
        for call in calls
        for fault in FAULTS
        if fault.kind == call.kind and re.match(fault.names, call.name)
    ]
    random.Random(os.environ.get("SONOPIPE_SEED", "1")).shuffle(trials)
    return trials[: int(wanted)] if wanted.isdigit() else trials


class Sweep:
    def __init__(self, faulty, job, device):
        self.faulty, self.job, self.is_cpu = faulty, job, device == "cpu"
        self.warm_up()
        self.good, self.calls = faulty.survey(job)
        assert (self.good.status, self.good.leaks) == (0, {}), self.good
        assert all(reply["ok"] for reply in self.good.replies), self.good.replies
        self.outputs = read_outputs(faulty.out)
        if job.requests:
            faulty.run(replace(job, requests=job.requests[1:]))
            self.unchanged_outputs = read_outputs(faulty.out)
        self.n_stopped = self.n_absorbed = 0

    def warm_up(self):
        """Libraries keep some threads and descriptors from their first use on."""
        outcome = self.faulty.run(self.job)
        assert outcome.status == 0, outcome.stderr
        self.held = {what: self.faulty.count(what) for what in ("fd", "task")}

    def check_held(self):
        """A thread that has been joined may be listed a moment longer. CUDA keeps its own."""
        deadline = time.monotonic() + 10
        for what, n_before in self.held.items():
            while self.is_cpu and self.faulty.process and self.faulty.count(what) > n_before:
                assert what == "task" and time.monotonic() < deadline, f"/proc lists another {what}"
                time.sleep(0.001)

    def check_replies(self, outcome, fault):
        """Gives the outputs that are due: the first request is the change, which may be refused."""
        is_changed = not outcome.replies or (outcome.replies[0] or {}).get("ok")
        for reply, good in zip(outcome.replies, self.good.replies, strict=False):
            if reply and not reply["ok"]:
                assert re.search(f"{fault.cause}|stop|ended", reply["error"]), reply
            elif reply:
                assert outline(reply) == outline(good), "a reply lacks something"
        return self.outputs if is_changed else self.unchanged_outputs

    def check(self, outcome, fault):
        assert outcome.status is not None, "it crashed or hung"
        assert not outcome.leaks, f"it leaked {outcome.leaks}"
        self.check_held()
        wanted, outputs = self.check_replies(outcome, fault), read_outputs(self.faulty.out)
        if outcome.status == 0:
            is_refused = any(reply and not reply["ok"] for reply in outcome.replies)
            assert not (fault.must_show and outcome.has_failed) or is_refused, "it went unnoticed"
            assert outcome.stdout == self.good.stdout, "it printed something else"
            self.n_absorbed += outcome.has_failed
        else:
            errors = re.findall(r"^sonopipe: (?!warning|\w+ lost).*", outcome.stderr, re.M)
            assert fault.cause, "it should have gone on"
            assert any(re.search(fault.cause, error) for error in errors), "the message is wrong"
            assert outcome.status == 1 or (outcome.status == 2 and not outputs), "wrong status"
            is_of_device = fault.kind == "cuda" and fault.error != CUDA_NO_MEMORY
            is_unopened = 'device "cuda": ' in outcome.stderr
            assert outcome.status == 1 or not is_of_device or is_unopened, "the input is blamed"
            if self.job.is_of_ranks:
                outputs = {name: file for name, file in outputs.items() if name.endswith(".h5")}
            self.n_stopped += 1
        may_skip = outcome.status != 0 and 'stage "rf": out of memory' in outcome.stderr
        may_skip = may_skip and "sono_message_receive" in self.faulty.failed_stack()
        check_outputs(outputs, wanted, outcome.status == 0, self.is_cpu, may_skip)

    def try_fault(self, call, fault):
        """What was wrong with the run, if anything."""
        keys = {"error": fault.error, "lasts": fault.lasts, "is_short": fault.is_short}
        outcome = self.faulty.run(self.job, place=call.place, nth=call.nth, **keys)
        try:
            self.check(outcome, fault)
        except (AssertionError, OSError, KeyError, ValueError) as error:
            stack = " < ".join(self.faulty.failed_stack()[:7])
            if "/proc" in str(error):
                self.faulty.kill()
            return f"{error!r:.200}\n  {call.name} {keys} in {stack}\n  {outcome.stderr.strip()}"
        return None

    def run(self, kinds):
        findings = []
        trials = choose(self.calls, kinds)
        for trial in trials:
            if finding := self.try_fault(*trial):
                print(f"FINDING {finding}", flush=True)
                findings.append(finding)
            if not self.faulty.process:
                self.warm_up()
        print(f"{len(trials)} faults: {self.n_stopped} stopped it, {self.n_absorbed} were absorbed")
        assert not findings, findings[0]
        assert self.n_stopped
        self.faulty.finish()
