"""The counts of `score` on a CTM of the dev part, beside those of NIST's sclite. Needs Debian's sctk."""

import gzip
import json
import re
import subprocess
from collections import defaultdict

from workbench import LIBRISPEECH, SCRATCH, phonepipe, save, store

from pipeline.base.phones import LEE_HON_FOLD

KEYS = ("reference_phones", "substitutions", "deletions", "insertions")


def phones_of(ctm: str) -> dict[str, list[str]]:
    """Read a CTM without phonepipe's readers, so that they are checked too."""
    phones = defaultdict(list)
    for name, _, _, _, phone, *_ in map(str.split, ctm.splitlines()):
        phones[name] += [] if phone in ("sil", "spn") else [LEE_HON_FOLD.get(phone, phone)]
    return phones


scored, output = store("dev"), SCRATCH / "dev.ctm"
output.write_text(phonepipe("transcribe", LIBRISPEECH / "dev").output)
ours = json.loads(phonepipe("score", output, scored, "--json").output)
reference = gzip.decompress((LIBRISPEECH / "alignments" / "dev.ctm.gz").read_bytes()).decode()
for side, ctm in (("ref", reference), ("hyp", output.read_text())):
    (SCRATCH / side).write_text("".join(f"{' '.join(each)} ({name})\n" for name, each in phones_of(ctm).items()))
command = ["sctk", "sclite", "-r", "ref", "trn", "-h", "hyp", "trn", "-i", "rm", "-o", "rsum", "stdout"]
shown = subprocess.run(command, cwd=SCRATCH, capture_output=True, text=True, check=True).stdout
_, phones, _, *edits = map(int, re.findall(r"\d+", re.search(r"Sum .*", shown)[0]))
theirs = dict(zip(KEYS, [phones, *edits[:3]], strict=True))
save("sclite", {"phonepipe": {key: ours[key] for key in KEYS}, "sclite": theirs})
