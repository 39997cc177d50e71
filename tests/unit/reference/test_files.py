"""Atomic writes and the cache folder."""

import pytest

from fpcheck.reference import files, get_activation


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "n").write_bytes(b"old")
    monkeypatch.setattr(files.os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        files.write_atomically(tmp_path / "n", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_user_with_no_home_goes_without_a_cache(monkeypatch):
    def no_home(name):
        raise RuntimeError("Could not determine home directory.")

    monkeypatch.delenv("FPCHECK_CACHE", raising=False)
    monkeypatch.setattr(files.platformdirs, "user_cache_dir", no_home)
    assert get_activation("tanh(x) + x/7", "e4m3").value([0.0, 7.0]).tolist() == [0, 2]
