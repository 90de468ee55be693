"""Update rules: one module each, and one table of names."""

from pipeline.optim.adamw import AdamW
from pipeline.optim.ambp import Ambp
from pipeline.optim.franzini import Franzini
from pipeline.optim.mean_normalized import MeanNormalizedSgd
from pipeline.optim.momentum import Momentum
from pipeline.optim.normalized import NormalizedBackpropagation
from pipeline.optim.quickprop import Quickprop
from pipeline.optim.rule import Rule
from pipeline.optim.sgd import Sgd
from pipeline.optim.soap import Soap
from pipeline.optim.vogl import Vogl

RULES: dict[str, type[Rule]] = {
    "sgd": Sgd,
    "mn-sgd": MeanNormalizedSgd,
    "adamw": AdamW,
    "soap": Soap,
    "nbp": NormalizedBackpropagation,
    "momentum": Momentum,
    "franzini": Franzini,
    "quickprop": Quickprop,
    "vogl": Vogl,
    "ambp": Ambp,
}
