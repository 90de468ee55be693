"""Fit the pronunciation scorer of each bundled model, and measure it. It needs the `encoder` extra.

    python scripts/build_scorers.py SPEECHOCEAN762 [--compare MODEL ...]

SPEECHOCEAN762 is the corpus's folder, with `resource/scores.json`. The encoder's rows, the posteriors and the evidence
are kept in the benchmarks' scratch folder, so the same command resumes. Results go to data/results/assessment.json.
"""

import argparse
from pathlib import Path

import torch
from benchmarks.workbench import DATA, SCRATCH, save
from scorers import figures, fitting, readings
from scorers.listening import Listener

from pipeline.assessment.scorer import SCORERS, Scorer, network_hash
from pipeline.model.model import Model

CANDIDATES = [fitting.Settings()]
"""The settings among which each model's are chosen, by the correlation on the dev speakers."""
VERSIONS = ("words", "phones")
PLANTED = ("planted-words", "planted-phones")


def fitted(name: str, listeners: dict[str, Listener], parts: dict[str, readings.Speakers]) -> tuple[Scorer, dict]:
    """Fit a model's scorer on the training speakers, and return it with the dev figures of each candidate."""
    own, small = listeners[name], listeners["english"]
    groups = [own.judged(parts["unheard"], *VERSIONS, *PLANTED), small.judged(parts["heard"], PLANTED[0])]
    data, dev = fitting.examples(groups), own.judged(parts["dev"], "phones")
    scorers = {each: Scorer(fitting.fit(data, each), network_hash(own.model)) for each in CANDIDATES}
    tried = {each: figures.agreement(scorer, dev)["pearson"] for each, scorer in scorers.items()}
    return scorers[max(tried, key=tried.get)], [each._asdict() | {"dev_pearson": tried[each]} for each in tried]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--compare", nargs="*", default=[], help="other models, whose transcriptions are counted too")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    parts, natives = readings.learners(arguments.corpus, DATA), readings.natives(DATA, "test")
    listeners = {name: Listener(Model.load(name), SCRATCH / "assessment") for name in (*SCORERS, *arguments.compare)}
    whole_test, results = parts["dev"] | parts["test"], {}
    for name, listener in listeners.items():
        result = results[name if name in SCORERS else Path(name).stem] = {}
        if name in SCORERS:
            scorer, result["candidates"] = fitted(name, listeners, parts)
            scorer.save(SCORERS[name])
            for part, speakers in (("test_part", whole_test), ("test_part_without_dev", parts["test"])):
                result[part] = {each: figures.agreement(scorer, listener.judged(speakers, each)) for each in VERSIONS}
            versions = (listener.judged(natives, each) for each in (VERSIONS[0], PLANTED[0]))
            result["natives"] = figures.on_natives(scorer, *versions)
        result["transcribed_as_written"] = figures.transcribed_as_written(whole_test, listener.recognized(whole_test))
    save("assessment", results)


if __name__ == "__main__":
    main()
