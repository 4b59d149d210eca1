import pytest

from synthetic import write_all


@pytest.fixture(scope="session")
def rigged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rigged")
    write_all(folder)
    return folder
