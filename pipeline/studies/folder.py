"""The folder that keeps a study's finished runs."""

import json
from pathlib import Path

from pydantic import ValidationError

from pipeline.files import write_text
from pipeline.formats.folder_mark import FolderMark
from pipeline.studies.runs import Job, Outcome

STUDY_VERSION = 1


class StudyFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._known: dict[str, Outcome] = {}
        self._mark = FolderMark(path / "study.json", "study", STUDY_VERSION)
        self._mark.read()

    def claim(self) -> None:
        self._mark.write({})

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
