"""A rule on one layer, or on a plain function."""

import numpy as np

from pipeline.network.layers import Sums
from tests.builders import normal

START = normal(5, 3, seed=2)


class Layer:
    """One affine layer under a rule. To a rule that tries its steps, the loss seems to be linear."""

    def __init__(self, rule, parameters=START):
        self.rule, self.parameters, self.steps = rule, parameters.copy(), 0
        self.state = rule.initial_state(self._as_seen(self.parameters))

    def _as_seen(self, array):
        return array.reshape(-1) if self.rule.sees_whole_network else array

    def predict(self, inputs):
        return inputs @ self.parameters[:-1] + self.parameters[-1]

    def step(self, inputs, delta, rate=0.01):
        sums = Sums.for_layer(self.parameters, with_inputs=True, with_energy=True)
        sums.record(inputs, delta)
        sums.gradient, sums.cost = self._as_seen(sums.gradient), 1e6
        sums.cost_after = lambda change: sums.cost + change @ sums.gradient
        self.steps += 1
        self.rule.update(self._as_seen(self.parameters), sums, self.state, rate=rate, step=self.steps)
        return self.parameters

    def regress(self, inputs, targets, steps, rate=0.01):
        for _ in range(steps):
            self.step(inputs, self.predict(inputs) - targets, rate)
        return self.predict(inputs)


class Descent:
    """A rule on the loss `w A w / 2 - b w`."""

    def __init__(self, rule, curvature, pull, start):
        self.rule, self.curvature, self.pull = rule, np.atleast_2d(curvature), np.atleast_1d(pull)
        self.weights = np.atleast_1d(start).astype(float)
        self.state = rule.initial_state(self.weights)

    def cost(self, change=0):
        weights = self.weights + change
        return weights @ self.curvature @ weights / 2 - self.pull @ weights

    def gradient(self):
        return self.curvature @ self.weights - self.pull

    def step(self, rate):
        sums = Sums(self.gradient(), None, 1, cost=self.cost(), cost_after=self.cost)
        self.rule.update(self.weights, sums, self.state, rate=rate, step=1)
        return self.weights.copy()
