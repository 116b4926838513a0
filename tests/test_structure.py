"""The API page is complete, and imports run one way."""

import ast
import re
from pathlib import Path

import pytest

import mdpkit as mk

SOURCE = Path(mk.__file__).parent
TOP = ["cli", "plots"]


@pytest.mark.parametrize("module", [mk, mk.bandits, mk.learning, mk.plots, mk.textbook], ids=lambda m: m.__name__)
def test_the_api_page_names_everything_public(module):
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
    assert set(module.__all__) <= set(re.findall(r"\w+", " ".join(re.findall("`(.*?)`", page))))


def test_nothing_below_imports_the_plots_or_the_command():
    for path in SOURCE.rglob("*.py"):
        package = path.relative_to(SOURCE).parts[0].replace("__main__.py", "cli")
        above = TOP[: TOP.index(package)] if package in TOP else TOP
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                names = [f"{node.module}.{alias.name}".split(".") for alias in node.names]
                assert not any(name[0] == "mdpkit" and name[1] in above for name in names), path
