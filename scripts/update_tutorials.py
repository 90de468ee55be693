"""Run the tutorials, and write what they print and draw into their pages. Name pages to do only those.

In a `console` block, each line after `$` is run, and its output is put below it. A `python` block is run, and a `toml`
block is saved under the name in its first line. Each picture that the page shows is taken from the file of that name.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path

from PIL import Image

PAGES = sorted((Path(__file__).resolve().parents[1] / "docs" / "tutorials").glob("*.md"))

_BLOCK = re.compile(r"^```(console|python|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
_PROGRESS = re.compile(r"^.*: (done in \d|\d+%, [\d:]+ left).*\n", re.MULTILINE)
_PICTURE_PIXELS = 900
_PICTURE_COLOURS = 48


def in_shell(command: str) -> str:
    """Run a command line, and return all that it prints."""
    done = subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8")
    if done.returncode:
        raise RuntimeError(f"{command}\n{done.stdout}")
    return done.stdout


def follow(text: str, run: Callable[[str], str] = in_shell) -> str:
    """Follow a tutorial in the working directory, and return its text with the new output."""
    names: dict[str, object] = {}

    def renewed(block: re.Match[str]) -> str:
        language, body = block.groups()
        if language == "python":
            exec(body, names)
        elif language == "toml":
            Path(body.partition("\n")[0].removeprefix("# ")).write_text(body, encoding="utf-8")
        else:
            commands = re.findall(r"^\$ (.*)", body, re.MULTILINE)
            body = "".join(f"$ {command}\n{_PROGRESS.sub('', run(command))}" for command in commands)
        return f"```{language}\n{re.sub(r'(?m) +$', '', body)}```"

    return _BLOCK.sub(renewed, text)


def drawn_pictures(text: str) -> dict[str, Path]:
    """Return the file that was drawn in the working directory for each picture that a tutorial shows."""
    return {link: next(Path().rglob(Path(link).name)) for link in re.findall(r"\]\((pictures/.+?)\)", text)}


def update(page: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        text = follow(page.read_text(encoding="utf-8"))
        page.write_text(text, encoding="utf-8")
        for link, file in drawn_pictures(text).items():
            picture = Image.open(file).convert("RGB")
            picture.thumbnail((_PICTURE_PIXELS, _PICTURE_PIXELS))
            picture.quantize(_PICTURE_COLOURS, Image.Quantize.FASTOCTREE).save(page.parent / link, optimize=True)


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        update(page)
