"""Follows a tutorial as its reader would, by the language of each block of code.

sh              is run by bash. A command that opens the viewer is stopped once it serves its page
json            is saved under the name that the page has just given with "Save this as"
python, matlab  are run, and blocks that follow one another share their variables. A line that
                is only a comment says what is printed
text            says what is printed
console         is not run: it installs something, or needs a scanner or another program
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import urllib.request
from http.cookiejar import CookieJar

from tests.bindings.octave import Octave
from tests.live.lab import PATIENCE_S
from tests.support import ROOT, SONOPIPE

TUTORIALS = ROOT / "docs/tutorials"
COMMENT = {"python": "# ", "matlab": "% "}


def steps(page):
    """The language, the code and the prose before it, of each block or run of blocks."""
    found = []
    for prose, language, code in re.findall(r"(.*?)^```(\w+)\n(.*?)^```$", page, re.S | re.M):
        if found and language == found[-1][0] and language in COMMENT:
            found[-1][1] += code
        else:
            found.append([language, code, prose])
    return found


def says(printed, line):
    """Whether it has that line. A number with decimals may be off by one in the last."""

    def agree(got, want):
        if not re.fullmatch(r"-?\d+\.\d+", want) or not re.fullmatch(r"-?\d+\.\d+", got):
            return got == want
        return abs(float(got) - float(want)) < 1.5 * 10 ** -len(want.partition(".")[2])

    words = line.split()
    rows = [row.split() for row in printed.splitlines()]
    return any(len(row) == len(words) and all(map(agree, row, words)) for row in rows)


class Reader:
    def __init__(self, folder):
        self.folder = folder
        self.printed = ""
        self.env = os.environ | {
            "PATH": os.pathsep.join(
                [str(SONOPIPE.parent), os.path.dirname(sys.executable), os.environ["PATH"]]
            ),
            "PYTHONPATH": str(ROOT / "bindings/python"),
            "SONOPIPE_LIBRARY": str(SONOPIPE.parent / "libsonopipe.so"),
            "CUDA_VISIBLE_DEVICES": "",
            "OMP_NUM_THREADS": "1",
        }
        for name in ("configs", "examples"):
            outputs = shutil.ignore_patterns("*.png", "*.h5")
            shutil.copytree(ROOT / name, folder / name, ignore=outputs)

    def follow(self, page):
        for language, code, prose in steps(page):
            promised = []
            if language == "json":
                (self.folder / re.findall(r"[Ss]ave this as `(.*?)`", prose)[-1]).write_text(code)
            elif language == "sh" and re.search(r"sonopipe view|--view", code):
                self.view(code)
            elif language == "sh":
                self.run("bash", "-ec", code)
            elif language == "python":
                self.run(sys.executable, "-c", code)
            elif language == "matlab":
                Octave(self.folder)(f"diary printed.txt\n{code}\ndiary off")
                self.printed = (self.folder / "printed.txt").read_text()
            elif language == "text":
                promised = code.splitlines()
            else:
                assert language == "console"
            if language in COMMENT:
                promised = re.findall(f"^{COMMENT[language]}(.*)", code, re.M)
            for line in promised:
                assert says(self.printed, line), self.printed

    def start(self, *words):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(words, cwd=self.folder, env=self.env, process_group=0, **pipes)

    def run(self, *words):
        with self.start(*words) as process:
            try:
                self.printed = process.communicate(timeout=4 * PATIENCE_S)[0]
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                raise
        assert process.returncode == 0, self.printed

    def view(self, command):
        with self.start("bash", "-c", f"exec {command.strip()} --listen 127.0.0.1:0") as process:
            try:
                addresses = (re.search(r"http://127\.0\.0\.1\S+", line) for line in process.stdout)
                browser = urllib.request.build_opener(
                    urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(CookieJar())
                )
                with browser.open(next(filter(None, addresses))[0], timeout=PATIENCE_S) as reply:
                    assert b"<html" in reply.read()
                process.send_signal(signal.SIGINT)
                self.printed = process.communicate(timeout=PATIENCE_S)[0]
            finally:
                process.kill()
        assert process.returncode == 0, self.printed
