import stat

import pytest

from inkproof.filesystem import write_atomically


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_write_atomically_replaces_on_success_and_keeps_mode(tmp_path):
    path = tmp_path / "results.csv"
    path.write_text("old")
    path.chmod(0o640)
    with write_atomically(path) as temp_path:
        temp_path.write_text("new")
        assert path.read_text() == "old"
        assert get_mode(temp_path.parent) == 0o700
    assert (path.read_text(), get_mode(path)) == ("new", 0o640)
    assert list(tmp_path.iterdir()) == [path]


def test_write_atomically_keeps_original_on_error(tmp_path):
    path = tmp_path / "results.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), write_atomically(path) as temp_path:
        temp_path.write_text("partial")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_write_atomically_sets_mode(tmp_path):
    with write_atomically(tmp_path / "secret", mode=0o600, overwrite=False) as temp_path:
        temp_path.write_text("secret")
    assert get_mode(tmp_path / "secret") == 0o600


def test_write_atomically_without_overwrite_keeps_concurrent_file(tmp_path):
    path = tmp_path / "backup"
    with pytest.raises(FileExistsError), write_atomically(path, overwrite=False) as temp_path:
        temp_path.write_text("second")
        path.write_text("first")
    assert path.read_text() == "first"


def test_write_atomically_follows_symlink(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "target")
    with write_atomically(tmp_path / "link") as temp_path:
        temp_path.write_text("new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "target").read_text() == "new"
