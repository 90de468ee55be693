"""What a recipe minimizes."""

from pipeline.arrays import Floats, Ints, namespace
from pipeline.network.loss import Fit, cross_entropy
from pipeline.network.sigmoid_losses import sigmoid_loss
from pipeline.training.recipe import Recipe


def class_loss(recipe: Recipe, logits: Floats, targets: Ints) -> tuple[Fit, Floats]:
    """The fit, and the summed loss's gradient. `logits` may be overwritten."""
    if recipe.loss == "cross-entropy":
        return cross_entropy(logits, targets)
    return sigmoid_loss(recipe.loss, logits, targets, recipe.slope_offset)


def hinted_loss(recipe: Recipe, logits: Floats, targets: Ints, speakers: Ints, hint_count: int) -> tuple[Fit, Floats]:
    """The last `hint_count` outputs name each run's speaker, under a loss of their own that adds only to the cost."""
    xp = namespace(logits)
    speakers = xp.tile(speakers[:, None], (1, len(targets) // len(speakers))).reshape(-1)
    fit, delta = class_loss(recipe, logits[:, :-hint_count], targets)
    hint_fit, hint_delta = class_loss(recipe, logits[:, -hint_count:], speakers)
    cost = fit.cost + recipe.hints * hint_fit.cost
    return fit._replace(cost=cost), xp.concatenate([delta, recipe.hints * hint_delta], axis=1)
