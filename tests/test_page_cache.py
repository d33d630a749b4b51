"""Eviction from the page cache, proven by what the next start reads."""

import os
import tempfile

import psutil
import pytest
from supervised import supervise

from coldwarm.launch.page_cache import evict

SIZE = 4 << 20


def file_system(path):
    mounts = [m for m in psutil.disk_partitions(all=True) if str(path).startswith(m.mountpoint)]
    return max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype


def test_evicted_files_are_read_from_disk_by_any_process_of_the_next_start(tmp_path):
    if file_system(tmp_path) not in ("ext4", "xfs", "btrfs"):
        pytest.skip("needs a temp folder on a disk")
    weights, content = tmp_path / "weights", os.urandom(SIZE)
    weights.write_bytes(content)
    (tmp_path / "link").symlink_to(weights)
    os.mkfifo(tmp_path / "pipe")
    orphan = ["sh", "-c", 'cat "$0" > /dev/null &', str(weights)]
    done = evict([*tmp_path.iterdir(), tmp_path, tmp_path / "gone"])
    assert done == (1, SIZE, [], 0)
    assert supervise(tmp_path, orphan).disk_read_bytes >= SIZE
    assert supervise(tmp_path, orphan).disk_read_bytes < SIZE
    assert weights.read_bytes() == content


@pytest.mark.skipif(file_system("/dev/shm") != "tmpfs", reason="needs a tmpfs")
def test_a_file_system_that_ignores_the_request_is_named():
    with tempfile.NamedTemporaryFile(dir="/dev/shm", buffering=0) as file:
        file.write(bytes(SIZE))
        done = evict([file.name])
    assert (done.ignored_by, done.ignored_bytes) == (["/dev/shm"], SIZE)
