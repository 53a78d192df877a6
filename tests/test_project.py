"""What holds for the project as a whole."""

import ast
import re
import tomllib

import pytest
import yaml

from tests.support import ROOT

MAY_IMPORT = {
    "numerics": set(),
    "symbolic": {"numerics"},
    "models": {"numerics"},
    "data": {"numerics"},
    "plots": {"numerics", "symbolic"},
    "explore": {"plots", "data", "models", "symbolic", "numerics"},
    "checks": {"symbolic", "numerics"},
    "warmup": {"models", "numerics", "data"},
    "grading": {"checks", "numerics", "warmup"},
    "publish": {"checks", "grading", "plots", "explore"},
    "cli": {"publish", "grading", "warmup", "checks"},
}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_go_one_way(package):
    paths = [*(ROOT / "course_lib").glob(f"{package}/**/*.py"), *(ROOT / "course_lib").glob(f"{package}.py")]
    assert paths
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                names = [f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".") for alias in node.names]
                imported = {name.split(".")[1] for name in names if name.startswith("course_lib.")}
                assert imported & set(MAY_IMPORT) <= MAY_IMPORT[package] | {package}, path


def test_conda_and_pip_install_the_same_things():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    environment = yaml.safe_load((ROOT / "environment.yml").read_text(encoding="utf-8"))
    *from_conda, from_pip = environment["dependencies"]
    listed = {re.sub(r"^(matplotlib)-base", r"\1", line) for line in from_conda + from_pip["pip"]}
    assert environment["channels"] == ["conda-forge", "nodefaults"]
    assert listed == {*project["dependencies"], f"python{project['requires-python']}", "pip", "-e .[test]"}


def test_links_in_the_docs_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").rglob("*.md")):
        for target in re.findall(r"\]\(([\w./-]+\.\w+|LICENSE)\)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
