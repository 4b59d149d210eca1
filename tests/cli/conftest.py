import json
from types import SimpleNamespace

import pytest

from aegis.cli.main import main
from synthetic import write_all


@pytest.fixture
def aegis(capsys):
    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as usage_error:
            status = usage_error.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err, json=lambda: json.loads(out))

    return run


@pytest.fixture(scope="session")
def rigged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rigged")
    write_all(folder)
    return folder
