import pytest

from inkproof.config import Settings
from inkproof.services.errors import SetupError
from inkproof.services.installation import open_storage, rotate_secret
from tests.support.rows import create_stub_template, read_samples, save_template

OLD, NEW = "o" * 32, "n" * 32


def test_first_start_creates_owner_only_files(tmp_path):
    with open_storage(Settings(data_dir=tmp_path / "data")) as storage:
        assert storage.is_secret_new
        modes = {path.name: path.stat().st_mode & 0o077 for path in (tmp_path / "data").iterdir()}
    assert {"api-key", "secret", "inkproof.db"} <= modes.keys()
    assert not any(modes.values())


@pytest.mark.parametrize(
    "content, expected_message", [(None, "missing"), ("", "missing or empty"), (NEW, "a different one")]
)
def test_wrong_or_missing_secret_stops_start_and_is_not_replaced(tmp_path, content, expected_message):
    settings = Settings(data_dir=tmp_path)
    with open_storage(settings):
        settings.secret_file.unlink()
    if content is not None:
        settings.secret_file.write_text(content)
    with pytest.raises(SetupError, match=expected_message), open_storage(settings):
        pass
    assert settings.read_secrets() == ([content] if content else [])


def test_unreadable_secret_is_not_reported_missing_or_replaced(tmp_path):
    settings = Settings(data_dir=tmp_path)
    settings.secret_file.symlink_to(settings.secret_file)  # unlike a file mode, a loop also stops root
    with pytest.raises(SetupError, match="Cannot read"), open_storage(settings):
        pass
    assert settings.secret_file.is_symlink()


def test_running_service_follows_rotation_and_old_secret_fails(tmp_path, database_url):
    settings = Settings(data_dir=tmp_path / "data", database_url=database_url)
    with open_storage(settings) as running:
        save_template(running, create_stub_template("before"))
        with open_storage(settings) as command:
            rotate_secret(command)
        save_template(running, create_stub_template("after"))
    new, old = settings.read_secrets()
    with open_storage(Settings(data_dir=tmp_path, database_url=database_url, secret=new)) as restarted:
        assert [read_samples(restarted, user)[0].image for user in ("before", "after")] == [b"image 0"] * 2
    with pytest.raises(SetupError), open_storage(Settings(data_dir=tmp_path, database_url=database_url, secret=old)):
        pass


def test_rotate_uses_first_secret_of_setting(tmp_path):
    with open_storage(Settings(data_dir=tmp_path, secret=OLD)) as storage:
        for number in range(201):  # more than one batch
            save_template(storage, create_stub_template(str(number), sample_count=1))
        with pytest.raises(SetupError, match="NEW,OLD"):
            rotate_secret(storage)
    with open_storage(Settings(data_dir=tmp_path, secret=f"{NEW}, {OLD}")) as storage:
        rotate_secret(storage)
    with open_storage(Settings(data_dir=tmp_path, secret=NEW)) as storage:
        assert all(read_samples(storage, str(number)) for number in range(201))
    assert not (tmp_path / "secret").exists()
