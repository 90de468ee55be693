"""The studies behind docs/findings.md. Finished runs are kept.

Name those to run. Without names, all are run but those at the thesis's size, which need `--device cuda` or days.
"""

import argparse
import json
from pathlib import Path

from workbench import DATA, RESULTS, SCRATCH, phonepipe, store

OWN = {path.stem: path for path in sorted(Path(__file__).with_name("studies").glob("*.toml"))}
SCALED_DOWN = ("--hours", 1, "--epochs", 4, "--scale-width", 0.25)
ON_WORDS = {
    "sizes-english": ("english", OWN["sizes"]),
    "sizes-arabic": ("arabic", OWN["sizes"]),
    "digits": ("arabic", OWN["digits"], "--seeds", 1),
    "f2": ("arabic", "f2", "--seeds", 10),
    "p2": ("arabic", OWN["digits"], "--speaker-dependent"),
    "toys": ("arabic", OWN["toys"]),
    **{
        name: ("arabic", name, "--epochs", 25, "--seeds", 3, "--set", "coefficients=log-area")
        for name in ("p5", "p3", "p4")
    },
}
ON_PHONES = {
    "t5": ("t5", "--vary", "rate=0.0003,0.001,0.003,0.01,0.03,0.1", *SCALED_DOWN),
    "t3": ("t3", "--vary", "rate=0.003,0.01,0.03,0.1", *SCALED_DOWN),
    "t1": ("t1", "--vary", "rate=0.0001,0.0003,0.001,0.003", *SCALED_DOWN),
    **{name: (OWN[name],) for name in ("modern", "shapes-sigmoid", "shapes-tanh")},
}
AT_FULL_SIZE = {name: (path,) for name, path in OWN.items() if name.startswith("thesis-")}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", default=[*ON_WORDS, *ON_PHONES])
parser.add_argument("--device", default="cpu", help="Where the studies on phones train.")
asked = parser.parse_args()

for name in asked.names:
    if name in ON_WORDS:
        corpus, *study = ON_WORDS[name]
        data, folder = [DATA / "digits" / corpus], corpus  # Studies in one folder share their equal runs.
    else:
        study, folder = (ON_PHONES | AT_FULL_SIZE)[name], name
        data = [store("train"), "--dev", store("dev"), "--test", store("test"), "--device", asked.device]
    timed = phonepipe("compare", *data, "-o", SCRATCH / "findings" / folder, "--json", "--study", *study)
    results = json.loads(timed.output)
    results["data"] = results["data"].replace(str(data[0]), data[0].name)
    (RESULTS / "studies").mkdir(exist_ok=True)
    (RESULTS / "studies" / f"{name}.json").write_text(json.dumps(results) + "\n", encoding="utf-8")
