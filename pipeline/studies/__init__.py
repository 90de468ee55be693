"""Comparing optimizers and settings over seeds."""
