"""Fit the pronunciation scorer of each bundled model, and measure it. It needs the `encoder` extra.

SPEECHOCEAN762 is the corpus's folder, with `resource/scores.json`. The encoder's rows, the posteriors and the evidence
are kept in the benchmarks' scratch folder, so the same command resumes. Each model's results replace its earlier ones
in data/results/assessment.json and in the table of docs/benchmarks.md.
"""

import argparse
import json
from pathlib import Path

import torch
from benchmarks.workbench import DATA, RESULTS, SCRATCH, save
from scorers import figures, fitting, readings, table
from scorers.listening import Judged, Listener

from pipeline.assessment.scorer import SCORERS, Scorer, network_hash
from pipeline.base.arrays import find_device
from pipeline.model.model import Model

CANDIDATES = [fitting.Settings(own_share=share, steps=steps) for share in (0.25, 0.5, 0.8) for steps in (400, 1000)]
VERSIONS, PLANTED = ("words", "phones"), ("planted-words", "planted-phones")


def fitted(listener: Listener, groups: list[list[Judged]], dev: list[Judged]) -> tuple[Scorer, dict]:
    """Choose settings by one network's correlation on the dev speakers, and fit all networks with them."""
    data, network = fitting.examples(groups), network_hash(listener.model)
    singles = {each: Scorer(fitting.fit(data, each._replace(networks=1)), network) for each in CANDIDATES}
    tried = {each: figures.agreement(scorer, dev)["pearson"] for each, scorer in singles.items()}
    best = max(tried, key=tried.get)
    candidates = [{"own_share": each.own_share, "steps": each.steps, "dev_pearson": tried[each]} for each in tried]
    return Scorer(fitting.fit(data, best), network), {"settings": best._asdict(), "candidates": candidates}


def build(name: str, listener: Listener, small: Listener, parts: dict[str, readings.Speakers]) -> dict:
    """Fit and save a model's scorer, and measure it. The `small` model serves for the speakers that both have heard."""
    groups = [listener.judged(parts["unheard"], *VERSIONS, *PLANTED), small.judged(parts["heard"], PLANTED[0])]
    scorer, result = fitted(listener, groups, listener.judged(parts["dev"], "phones"))
    scorer.save(SCORERS[name])
    for part, speakers in (("test_part", parts["dev"] | parts["test"]), ("test_part_without_dev", parts["test"])):
        result[part] = {each: figures.agreement(scorer, listener.judged(speakers, each)) for each in VERSIONS}
    natives = readings.natives(DATA, "test")
    as_written, planted = (listener.judged(natives, each) for each in (VERSIONS[0], PLANTED[0]))
    return result | {"natives": figures.on_natives(scorer, as_written, planted)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path, metavar="SPEECHOCEAN762")
    parser.add_argument("models", nargs="*", help="by default the bundled ones; others are only transcribed with")
    parser.add_argument("--device", default="cpu", help="where the models run")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    parts, recorded = readings.learners(arguments.corpus, DATA), RESULTS / "assessment.json"
    results, whole_test = json.loads(recorded.read_bytes()), parts["dev"] | parts["test"]

    def listener_of(name: str) -> Listener:
        return Listener(Model.load(name).on(find_device(arguments.device)), SCRATCH / "assessment")

    for name in arguments.models or SCORERS:
        listener = listener_of(name)
        result = build(name, listener, listener_of("english"), parts) if name in SCORERS else {}
        result["transcribed_as_written"] = figures.transcribed_as_written(whole_test, listener.recognized(whole_test))
        results[Path(name).stem] = result
        save("assessment", results)
        table.rewrite(RESULTS.parents[1] / "docs/benchmarks.md", results)


if __name__ == "__main__":
    main()
