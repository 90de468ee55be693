"""The MLP as a classifier of rows of features."""

# scikit-learn's interface names the inputs X.
# ruff: noqa: N803, N806

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from pipeline.base.arrays import Floats
from pipeline.network.architecture import ActivationName
from pipeline.optim import RULES
from pipeline.training.recipe import load_recipe
from pipeline.training.rows import RowExamples, train_on_rows

_DEFAULTS = {"batch_size": 128, "epochs": 20}


class MlpClassifier(ClassifierMixin, BaseEstimator):
    """Standardizes its inputs and trains with the phone classifier's loop. The parameters are recipe settings.

    `batch_size` and `epochs` default to the optimizer's own, or else to 128 and 20.

    Attributes:
        network_: The trained network.
        history_: The rate, loss and accuracy along the training. No rows are held out.
    """

    def __init__(
        self,
        hidden: Sequence[int] = (64,),
        *,
        activation: ActivationName = "silu",
        optimizer: str = "soap",
        rate: float | Literal["auto"] = "auto",
        rule: dict[str, Any] | None = None,
        dropout: float = 0.0,
        batch_size: int | None = None,
        epochs: float | None = None,
        min_steps: int = 100,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.hidden = hidden
        self.activation = activation
        self.optimizer = optimizer
        self.rate = rate
        self.rule = rule
        self.dropout = dropout
        self.batch_size = batch_size
        self.epochs = epochs
        self.min_steps = min_steps
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, targets = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class; a classifier needs at least two.")

        settings = self.get_params()
        seed = int(check_random_state(settings.pop("random_state")).randint(np.iinfo(np.int32).max))
        settings |= {"seed": seed, "rule": self.rule or {}}
        of_method = RULES[self.optimizer].recipe_settings if self.optimizer in RULES else {}
        settings |= {key: of_method.get(key, value) for key, value in _DEFAULTS.items() if settings[key] is None}
        recipe = load_recipe(overrides=settings)
        self.scaler_ = StandardScaler().set_output(transform="default").fit(X)
        rows = RowExamples(self.scaler_.transform(X).astype(np.float32), targets)
        self.network_, self.history_ = train_on_rows(rows, len(self.classes_), recipe)
        return self

    def predict_log_proba(self, X: Any) -> Floats:
        check_is_fitted(self)
        inputs = self.scaler_.transform(validate_data(self, X, reset=False, dtype=np.float64))
        return self.network_.log_posteriors(inputs[:, None])

    def predict_proba(self, X: Any) -> Floats:
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> NDArray[Any]:
        best = self.predict_log_proba(X).argmax(axis=1)
        labels: NDArray[Any] = self.classes_[best]
        return labels
