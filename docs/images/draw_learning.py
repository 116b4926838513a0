"""Redraw the pictures of docs/learning.md by running its examples: `python docs/images/draw_learning.py`."""

import re
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

images = Path(__file__).resolve().parent
page = (images.parent / "learning.md").read_text(encoding="utf-8")

with TemporaryDirectory() as folder, chdir(folder):
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {"__name__": "__main__"})
    for picture in Path().glob("learning-*.png"):
        shutil.copy(picture, images)
