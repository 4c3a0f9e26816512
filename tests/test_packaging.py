"""What pyproject.toml and the catalogue promise to those who install and download."""

import ast
import re
import tomllib
from fnmatch import fnmatch
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from stapes.sources.catalog import CATALOG

from support import ROOT

SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
WHEELS = SETTINGS["tool"]["cibuildwheel"]
REQUIRED = {needed.name: needed.specifier for needed in map(Requirement, SETTINGS["project"]["dependencies"])}


def imported_by(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else [node.module]
            yield from (name.partition(".")[0] for name in names)


def test_the_wheels_tests_are_given_all_that_they_import():
    paths = [ROOT / word for word in [*WHEELS["test-command"].split()[1:], "tests/conftest.py", "tests/support.py"]]
    modules = {name for path in paths for file in [*path.glob("*.py")] or [path] for name in imported_by(file)}
    homes = packages_distributions()
    needed = {canonicalize_name(homes[module][0]) for module in modules if module in homes}
    assert "hypothesis" in needed
    assert needed - {"stapes", *REQUIRED, *WHEELS["test-requires"]} == set()


def test_wheels_do_not_stop_at_one_version_of_python():
    assert all(fnmatch(f"cp3{minor}-manylinux_aarch64", WHEELS["build"]) for minor in range(11, 16))


def test_the_onnxruntime_that_miscomputes_zipformer_is_excluded():
    assert list(REQUIRED["onnxruntime"].filter(["1.26.0", "1.27.0", "1.27.1"])) == ["1.26.0", "1.27.1"]


@pytest.mark.parametrize("name", CATALOG)
def test_a_listing_is_pinned_where_a_revision_is_known_and_has_the_manuals_licence(name):
    listing = CATALOG[name]
    assert name in ("zipformer-vi", "sortformer-v2", "sortformer-v2.1") or re.fullmatch(
        "[0-9a-f]{40}", listing.revision
    )
    assert re.search(rf"`{name}` \|.*\| {listing.licence}", (ROOT / "docs/models.md").read_text(encoding="utf-8"))
