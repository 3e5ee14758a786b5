import errno
import os
import stat

import pytest

from jaxsim import _atomic


@pytest.fixture
def old(tmp_path):
    (tmp_path / "result").write_bytes(b"old")
    return tmp_path / "result"


def test_the_old_file_stays_until_the_block_ends(old):
    with _atomic.replacing(old) as file:
        file.write(b"new")
        file.flush()
        assert old.read_bytes() == b"old"
    assert old.read_bytes() == b"new"
    assert list(old.parent.iterdir()) == [old]


def test_an_interruption_leaves_only_the_old_file(old):
    def interrupted():
        with _atomic.replacing(old) as file:
            file.write(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


def test_a_full_disk_is_reported_under_the_users_path(old, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space") as caught:
        _atomic.write_bytes(old, b"new")
    assert caught.value.filename == str(old)
    assert old.read_bytes() == b"old"


@pytest.mark.parametrize(("name", "error"), [("no/a", FileNotFoundError), ("a", IsADirectoryError)])
def test_an_impossible_path_is_the_one_named(tmp_path, name, error):
    (tmp_path / "a").mkdir()
    with pytest.raises(error) as caught:
        _atomic.write_bytes(tmp_path / name, b"new")
    assert (caught.value.filename, caught.value.filename2) == (str(tmp_path / name), None)
    assert os.listdir(tmp_path) == ["a"]


def test_permissions_follow_the_umask(tmp_path):
    previous = os.umask(0o027)
    try:
        _atomic.write_bytes(tmp_path / "a", b"")
    finally:
        os.umask(previous)
    assert stat.S_IMODE((tmp_path / "a").stat().st_mode) == 0o640


def test_a_link_is_written_through(old):
    link = old.with_name("link")
    link.symlink_to(old)
    _atomic.write_bytes(link, b"new")
    assert link.is_symlink()
    assert old.read_bytes() == b"new"


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="regular file"):
        _atomic.write_bytes(tmp_path / "pipe", b"new")
    assert (tmp_path / "pipe").is_fifo()


def test_a_private_file_stays_private_even_while_it_is_written(old):
    old.chmod(0o600)
    with _atomic.replacing(old) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == 0o600
    assert stat.S_IMODE(old.stat().st_mode) == 0o600


def test_a_read_only_file_is_refused(old, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # which it never is for root
    with pytest.raises(PermissionError, match="result"):
        _atomic.write_bytes(old, b"new")
    assert old.read_bytes() == b"old"
