"""Recipes, batches, schedules and the training loop."""
