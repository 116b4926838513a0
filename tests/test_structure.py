"""The API page is complete, and imports run one way."""

import ast
import re
from pathlib import Path

import pytest

import mdpkit as mk

SOURCE = Path(mk.__file__).parent
DOCS = Path(__file__).parents[1] / "docs"
ENTRANCES = {("model/mdp.py", "formats"), ("model/mdp.py", "scale")}


@pytest.mark.parametrize("module", [mk, mk.bandits, mk.learning, mk.plots, mk.textbook], ids=lambda m: m.__name__)
def test_the_api_page_names_everything_public(module):
    page = (DOCS / "api.md").read_text(encoding="utf-8")
    assert set(module.__all__) <= set(re.findall(r"\w+", " ".join(re.findall("`(.*?)`", page))))


def test_imports_run_down_the_list_on_the_architecture_page():
    section = (DOCS / "architecture.md").read_text(encoding="utf-8").split("## Packages")[1].split("## ")[0]
    order = re.findall(r"`(\w+)`", " ".join(row.split("|")[1] for row in section.splitlines() if row.startswith("|")))
    upwards = set()
    for path in set(SOURCE.rglob("*.py")) - set(SOURCE.glob("__*.py")):
        place = path.relative_to(SOURCE)
        above = order[: order.index(place.parts[0].removesuffix(".py"))]
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                names = [f"{node.module}.{alias.name}".split(".") for alias in node.names]
                upwards |= {(place.as_posix(), name[1]) for name in names if name[0] == "mdpkit" and name[1] in above}
    assert upwards == ENTRANCES
