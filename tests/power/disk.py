"""What a disk may hold after a power cut, worked out from the calls that logged_disk.c noted.

The model promises no more than POSIX does. Whatever a file got before a sync of it began is kept
once that sync has ended. Of the rest, each page keeps any one of its states, and so does the
length. Any of the changes to names since the folder's last sync may be kept. A sync of one file
keeps no other.
"""

import os
import struct
import subprocess
from collections import defaultdict
from pathlib import Path

WRITE, RESIZE, SYNC_BEGINS, SYNC_ENDS, RENAME, UNLINK = range(6)
PAGE = 4096


def build_shim(folder):
    """The environment of a process that notes its calls in the file disk.log."""
    library, source = folder / "logged_disk.so", Path(__file__).with_name("logged_disk.c")
    flags = ["-shared", "-fPIC", "-D_GNU_SOURCE", "-w"]
    subprocess.run(["cc", *flags, "-o", library, source], check=True)
    asan = f"{os.environ.get('ASAN_OPTIONS', '')} verify_asan_link_order=0"
    return {"LD_PRELOAD": str(library), "ASAN_OPTIONS": asan, "DISK_LOG": "disk.log"}


class Disk:
    """Make it before the run. It follows the files of one folder."""

    def __init__(self, folder, log):
        self.folder, self.inode, self.log = folder, folder.stat().st_ino, log
        self.names = {path.name: path.stat().st_ino for path in folder.iterdir()}
        self.contents = {path.stat().st_ino: path.read_bytes() for path in folder.iterdir()}

    def events(self):
        """Each is (kind, inode, number, bytes)."""
        log, at, events = self.log.read_bytes() if self.log.exists() else b"", 0, []
        while at + 32 <= len(log):
            *head, n_bytes = struct.unpack_from("4Q", log, at)
            at += 32 + n_bytes
            events.append((*head, log[at - n_bytes : at]))
        return events

    def after_cut(self, events, folder, choose=None):
        """Fills a new folder. With no random.Random to `choose`, only what is certain is kept."""
        begun, safe = {}, defaultdict(int)
        for i, (kind, inode, thread, _) in enumerate(events):
            if kind == SYNC_BEGINS:
                begun[thread] = i
            elif kind == SYNC_ENDS:
                safe[inode] = max(safe[inode], begun[thread])
        names = dict(self.names)
        for i, (kind, inode, _, path) in enumerate(events):
            is_kept = i < safe[self.inode] or (choose and choose.random() < 0.5)
            if kind in (RENAME, UNLINK) and is_kept:
                names = {name: owner for name, owner in names.items() if owner != inode}
                if kind == RENAME and Path(path.decode()).parent.name == self.folder.name:
                    names[Path(path.decode()).name] = inode
        folder.mkdir()
        for name, inode in names.items():
            own = [(i < safe[inode], *event) for i, event in enumerate(events) if event[1] == inode]
            write_file(folder / name, self.contents.get(inode, b""), own, choose)
        return folder


def write_file(path, before, events, choose):
    length, lengths, pages = len(before), [len(before)], defaultdict(list)
    with open(path, "wb") as file:
        file.write(before)
        for is_safe, kind, _, at, data in events:
            if kind not in (WRITE, RESIZE):
                continue
            length = at if kind == RESIZE else max(length, at + len(data))
            lengths = [length] if is_safe else [*lengths, length]
            if is_safe and kind == RESIZE:
                file.truncate(at)
            elif is_safe:
                file.seek(at)
                file.write(data)
            while data and not is_safe:
                n_bytes = PAGE - at % PAGE
                pages[at // PAGE].append((at, data[:n_bytes]))
                at, data = at + n_bytes, data[n_bytes:]
        for writes in pages.values() if choose else []:
            for at, data in writes[
                : choose.choice([0, len(writes), choose.randint(0, len(writes))])
            ]:
                file.seek(at)
                file.write(data)
        file.truncate(choose.choice(lengths) if choose else lengths[0])
