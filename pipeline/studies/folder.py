"""The folder that keeps a study's finished runs, and the defaults that it began with."""

import json
from pathlib import Path

from pydantic import ValidationError

from pipeline.base.errors import SettingError
from pipeline.base.files import write_text
from pipeline.formats.ledger import FolderMark
from pipeline.studies.defaults import Defaults
from pipeline.studies.runs import Job, Outcome
from pipeline.studies.study import MAX_SEEDS, Settings

STUDY_VERSION = 2


class StudyFolder:
    """`choosing_seed` is that of the runs that choose settings. Only version 1 reports it too."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._known: dict[str, Outcome] = {}
        self._mark = FolderMark(path / "study.json", "study", STUDY_VERSION)
        mark = self._mark.read()
        self.is_new = not mark
        if mark.get("version") == 1:
            self.defaults, self.choosing_seed = Defaults.of_version_1(), 0
            return
        self.choosing_seed = MAX_SEEDS
        try:
            self.defaults = Defaults.model_validate(mark.get("defaults")) if mark else Defaults.current()
        except ValidationError:
            raise SettingError(f"{self._mark.path} is damaged. Name another folder with -o.") from None

    def claim(self) -> None:
        if self.is_new:
            self._mark.write({"defaults": self.defaults.model_dump()})

    def version_1_digest(self, description: str, features: Settings) -> str | None:
        """What a finished version 1 study of the words so described called their features, if that is certain."""
        if self.choosing_seed:
            return None
        try:
            data = json.loads((self.path / "results.json").read_bytes())["data"]
            inputs = [json.loads(file.read_bytes())["inputs"] for file in self.path.glob("runs/*.json")]
        except (OSError, KeyError, ValueError):
            return None
        digests = {each[0] for each in inputs if each[-1] == features}
        return digests.pop() if len(digests) == 1 and description in data else None

    def find(self, job: Job) -> Outcome | None:
        if job.key not in self._known:
            try:
                self._known[job.key] = Outcome.model_validate_json(self._file(job).read_bytes())
            except (FileNotFoundError, ValidationError):
                return None
        return self._known[job.key]

    def keep(self, job: Job, outcome: Outcome) -> None:
        self._known[job.key] = outcome
        write_text(self._file(job), json.dumps(job.description | outcome.model_dump()) + "\n")

    def _file(self, job: Job) -> Path:
        return self.path / "runs" / f"{job.key}.json"
