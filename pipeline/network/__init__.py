"""Layers, loss and initialization of the multilayer perceptron."""
