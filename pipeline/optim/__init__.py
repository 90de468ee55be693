"""The update rules, and the table of their names."""

from pipeline.optim.adamw import AdamW
from pipeline.optim.backpropagation import Ambp, Franzini, Momentum, NormalizedBackpropagation, Quickprop, Vogl
from pipeline.optim.muon import Muon
from pipeline.optim.rule import Rule
from pipeline.optim.sgd import MeanNormalizedSgd, Sgd
from pipeline.optim.soap import Soap

RULES: dict[str, type[Rule]] = {
    "sgd": Sgd,
    "mn-sgd": MeanNormalizedSgd,
    "adamw": AdamW,
    "soap": Soap,
    "muon": Muon,
    "nbp": NormalizedBackpropagation,
    "momentum": Momentum,
    "franzini": Franzini,
    "quickprop": Quickprop,
    "vogl": Vogl,
    "ambp": Ambp,
}
