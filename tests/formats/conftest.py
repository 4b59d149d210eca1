import pytest

import synthetic


@pytest.fixture(scope="session")
def flame_model(tmp_path_factory):
    return synthetic.write_flame_model(tmp_path_factory.mktemp("flame") / "flame.pkl")
