"""These tests run on what Install Backend gives."""

import tomllib
from importlib.metadata import distribution
from importlib.util import find_spec

from addon_parts.client.torch_build import TORCH_VERSION
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tools.constraints import belongs_to_torch_build, read_pins
from tools.extension import CONSTRAINTS, ROOT

PINS = read_pins(CONSTRAINTS.read_text(encoding="utf-8"))


def installed_versions(requirements):
    """Of these packages and all that they need."""
    versions, waiting = {}, list(requirements)
    while waiting:
        requirement = Requirement(waiting.pop())
        name = canonicalize_name(requirement.name)
        applies = requirement.marker is None or requirement.marker.evaluate({"extra": ""})
        if applies and name not in versions and not belongs_to_torch_build(name):
            versions[name] = Version(Version(distribution(name).version).public)
            waiting += distribution(name).requires or []
    return versions


def test_every_package_of_the_backend_is_pinned_and_tested_at_that_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    versions = installed_versions(project["dependencies"])
    assert len(versions) > len(project["dependencies"])
    assert versions == {name: PINS.get(name) for name in versions}, "run `python build.py constraints`"


def test_the_installer_takes_the_pinned_torch_and_a_pip_that_resumes_downloads():
    assert PINS["torch"] == Version(TORCH_VERSION)
    assert PINS["pip"] >= Version("25.2")


def test_bpy_holds_nothing_back_here():
    assert find_spec("bpy") is None
