import pytest

from inkproof.config import Settings
from inkproof.services.installation import open_storage


@pytest.fixture
def storage(database_url, tmp_path):
    with open_storage(Settings(data_dir=tmp_path / "data", database_url=database_url)) as opened:
        yield opened
