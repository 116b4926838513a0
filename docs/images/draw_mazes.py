"""Redraw the pictures of tutorial.md, mazes.md and textbook.md: `python docs/images/draw_mazes.py`."""

import doctest
import re
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

images = Path(__file__).resolve().parent

for name in "tutorial", "mazes", "textbook":
    blocks = re.findall(r"```python\n(.*?)```", (images.parent / f"{name}.md").read_text(encoding="utf-8"), re.DOTALL)
    with TemporaryDirectory() as folder, chdir(folder):
        exec("\n".join(doctest.script_from_examples(block) if ">>>" in block else block for block in blocks), {})
        for picture in Path().glob(f"{name}-*"):
            (images / picture.name).write_bytes(picture.read_bytes())
