"""The front ends and the MLP as scikit-learn estimators."""

from pipeline.estimators.classifier import MlpClassifier
from pipeline.estimators.front_ends import ContextDct, LogMel

__all__ = ["ContextDct", "LogMel", "MlpClassifier"]
