"""How `python build.py test` shares pytest's arguments out between the environments."""

import pytest

from tools.checks import joint_status, split_arguments


@pytest.mark.parametrize(
    ("arguments", "options", "backend", "addon"),
    [
        ("-x -k tests", "-x -k tests", "tests", "tests/addon"),
        ("tests/ -q", "-q", "tests", "tests/addon"),
        ("tests/formats -m slow tests/test_api.py::a[b/c]", "-m slow", "tests/formats tests/test_api.py::a[b/c]", ""),
        ("./tests/addon/test_jobs.py -n0", "-n0", "", "./tests/addon/test_jobs.py"),
        ("tests/cli tests/addon --ignore tests/cli/a.py", "--ignore tests/cli/a.py", "tests/cli", "tests/addon"),
    ],
)
def test_each_test_goes_to_its_environment_and_options_to_both(arguments, options, backend, addon):
    assert split_arguments(arguments.split()) == (options.split(), backend.split(), addon.split())


@pytest.mark.parametrize(("statuses", "joint"), [([0, 0], 0), ([5, 0], 0), ([0, 1], 1), ([5, 1], 1), ([5, 5], 5)])
def test_a_failure_or_a_selection_of_nothing_fails(statuses, joint):
    assert joint_status(statuses) == joint
