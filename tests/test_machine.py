"""What is assumed of containers and of macOS."""

import math

import pytest

from eigenpack._core.files import replacing
from eigenpack._core.threads import cpu_quota


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, math.inf),
        ({"cpu.max": "max 100000"}, math.inf),
        ({"cpu.max": "150000 100000"}, 1.5),
        ({"pod/cpu.max": "200000 100000", "pod/own/cpu.max": "max 100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
    ],
)
def test_a_containers_quota(tmp_path, files, cores):
    placed = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {**placed, "proc/self/cgroup": "0::/pod/own"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert cpu_quota(tmp_path) == cores


def test_a_full_sync_is_asked_for_where_there_is_one(tmp_path, monkeypatch):
    import fcntl

    asked = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: asked.append(command))
    with replacing(tmp_path / "a") as stream:
        stream.write(b"x")
    assert asked == [51, 51]
