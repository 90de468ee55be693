"""The JSON file that says what kind of phonepipe's folders this one is."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.errors import SettingError
from pipeline.files import is_occupied, write_text


class FolderMark(NamedTuple):
    path: Path
    kind: str
    version: int

    def read(self) -> dict[str, Any]:
        """Empty for a folder that is absent or empty. One that holds something else is refused."""
        folder = self.path.parent
        if not self.path.is_file():
            if is_occupied(folder):
                raise SettingError(
                    f"{folder} exists and is not a phonepipe {self.kind}. Name a new or empty folder with -o."
                )
            return {}
        try:
            description = dict(json.loads(self.path.read_bytes()))
            is_newer = description["version"] > self.version
        except (KeyError, TypeError, ValueError):
            raise SettingError(f"{self.path} is not phonepipe's. Name another folder with -o.") from None
        if is_newer:
            raise SettingError(f"{folder} is the {self.kind} of a newer phonepipe. Upgrade phonepipe.")
        return description

    def write(self, description: dict[str, Any]) -> None:
        write_text(self.path, json.dumps({"version": self.version, **description}, indent=2) + "\n")
