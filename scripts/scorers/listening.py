"""What a model makes of the readings. Each step is kept per speaker, so a stopped build resumes."""

import hashlib
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

import joblib
import numpy as np

from pipeline.assessment import alternatives, evidence
from pipeline.assessment.reading import find_evidence
from pipeline.assessment.scorer import BEST_SCORE, network_hash
from pipeline.base.files import whole_file
from pipeline.base.parallel import parallel_map
from pipeline.features.config import FeatureSource, FrontEndConfig
from pipeline.features.encoder import load_encoder
from pipeline.features.logmel import log_mel
from pipeline.features.paired import paired
from pipeline.features.reading import sample_blocks
from pipeline.model.model import Model
from scorers import readings
from scorers.readings import NOT_PLANTED, Reading, Speakers, text_of

Result = TypeVar("Result")

_CODE = hashlib.sha256(b"".join(Path(each.__file__).read_bytes() for each in (alternatives, evidence, readings)))


class Judged(NamedTuple):
    """The evidence on a reading's aligned phones, and for each of the text's phones what is known of it.

    Attributes:
        evidence: None if the text does not fit into the recording.
        is_aligned: Whether the evidence has it. The others were not said, and score 0.
        ratings: The raters' mean.
        said: What was said in the place of a planted phone; otherwise NOT_PLANTED.
        words: The number of its word.
    """

    evidence: evidence.Evidence | None
    is_aligned: np.ndarray
    ratings: np.ndarray
    said: np.ndarray
    words: np.ndarray


def encoder_rows(scratch: Path, source: FeatureSource, speaker: str, own: list[Reading]) -> list[np.ndarray]:
    """Return the encoder's rows for each of a speaker's readings."""

    def encoded() -> list[np.ndarray]:
        encoder = load_encoder(source)
        return [np.concatenate(list(encoder.rows(sample_blocks(each.audio, FrontEndConfig())))) for each in own]

    return _kept(scratch / f"rows-{source.sha256[:12]}-{'-'.join(map(str, source.layers))}" / speaker, encoded)


class Listener:
    """A model, with a folder for what it has heard."""

    def __init__(self, model: Model, scratch: Path) -> None:
        self.model, self._scratch = model, scratch

    @cached_property
    def _folder(self) -> Path:
        return self._scratch / network_hash(self.model)[:12]

    def judged(self, speakers: Speakers, *versions: str) -> list[Judged]:
        """Gather the evidence on these versions of all readings' texts."""

        def of_speaker(job: tuple[str, str]) -> list[Judged]:
            speaker, version = job
            return _kept(
                self._folder / f"evidence-{_CODE.hexdigest()[:8]}" / f"{speaker}-{version}",
                lambda: [self._judge(*pair, version) for pair in self._posteriors(speaker, speakers[speaker])],
            )

        jobs = [(speaker, version) for version in versions for speaker in speakers]
        return [each for some in parallel_map(of_speaker, jobs) for each in some]

    def recognized(self, speakers: Speakers) -> list[np.ndarray]:
        """Return the phones that `transcribe` finds in each reading."""

        def of_speaker(speaker: str) -> list[np.ndarray]:
            return _kept(
                self._folder / "recognized" / speaker,
                lambda: [
                    self.model.recognizer.recognize([block.astype(np.float32)]).phone
                    for _, block in self._posteriors(speaker, speakers[speaker])
                ],
            )

        return [each for some in parallel_map(of_speaker, speakers) for each in some]

    def _posteriors(self, speaker: str, own: list[Reading]) -> list[tuple[Reading, np.ndarray]]:
        def computed() -> list[np.ndarray]:
            config = self.model.config
            utterances = [log_mel(sample_blocks(each.audio, config), config) for each in own]
            if source := config.source:
                pairs = zip(utterances, encoder_rows(self._scratch, source, speaker, own), strict=True)
                utterances = [paired(frames, rows, source.frames_per_row) for frames, rows in pairs]
            blocks = map(self.model.classifier.log_posteriors, utterances)
            return [np.concatenate(list(each), dtype=np.float16) for each in blocks]

        return list(zip(own, _kept(self._folder / "posteriors" / speaker, computed), strict=True))

    def _judge(self, reading: Reading, log_posteriors: np.ndarray, version: str) -> Judged:
        text = text_of(reading, version)
        found = find_evidence(self.model, [log_posteriors], [each.word for each in text])
        counts = np.bincount(found[1].words if found else [], minlength=len(text))
        rows = [
            (count > 0, ratings.get(place, BEST_SCORE), said.get(place, NOT_PLANTED), number)
            for number, ((word, ratings, said), count) in enumerate(zip(text, counts, strict=True))
            for place in range(count or len(word.pronunciations[0]))
        ]
        return Judged(found and found[1], *map(np.array, zip(*rows, strict=True)))


def _kept[Result](path: Path, compute: Callable[[], Result]) -> Result:
    if not path.exists():
        result = compute()
        path.parent.mkdir(parents=True, exist_ok=True)
        with whole_file(path) as scratch:
            joblib.dump(result, scratch)
        return result
    return joblib.load(path)
