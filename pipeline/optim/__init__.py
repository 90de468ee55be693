"""Update rules: one module each, and one table of names."""

from pipeline.optim.adamw import AdamW
from pipeline.optim.mean_normalized import MeanNormalizedSgd
from pipeline.optim.rule import Rule
from pipeline.optim.sgd import Sgd
from pipeline.optim.soap import Soap

RULES: dict[str, type[Rule]] = {"sgd": Sgd, "mn-sgd": MeanNormalizedSgd, "adamw": AdamW, "soap": Soap}
