"""Acoustic features: arrays in, arrays out."""
