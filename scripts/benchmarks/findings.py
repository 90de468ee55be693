"""The studies behind docs/findings.md. Name those to run; without names, all are run. Finished runs are kept."""

import json
import sys
from pathlib import Path

from workbench import DATA, RESULTS, SCRATCH, phonepipe, store

OWN = Path(__file__).with_name("studies")
SCALED_DOWN = ("--hours", 1, "--epochs", 4, "--scale-width", 0.25)
STUDIES = {
    "t5": ("t5", "--vary", "rate=0.0003,0.001,0.003,0.01,0.03,0.1", *SCALED_DOWN),
    "t3": ("t3", "--vary", "rate=0.003,0.01,0.03,0.1", *SCALED_DOWN),
    "t1": ("t1", "--vary", "rate=0.0001,0.0003,0.001,0.003", *SCALED_DOWN),
    **{name: (name, "--epochs", 25, "--seeds", 3) for name in ("p3", "p4", "p5")},
    "f2": ("f2",),
} | {path.stem: (path,) for path in sorted(OWN.glob("*.toml"))}

for name in sys.argv[1:] or STUDIES:
    phones = [store("train"), "--dev", store("dev"), "--test", store("test")]
    data = [DATA / "digits/arabic"] if name in ("digits", "p3", "p4", "p5", "f2") else phones
    timed = phonepipe("compare", *data, "-o", SCRATCH / "findings" / name, "--json", "--study", *STUDIES[name])
    results = json.loads(timed.output)
    results["data"] = results["data"].replace(str(data[0]), data[0].name)
    (RESULTS / "studies").mkdir(exist_ok=True)
    (RESULTS / "studies" / f"{name}.json").write_text(json.dumps(results) + "\n", encoding="utf-8")
