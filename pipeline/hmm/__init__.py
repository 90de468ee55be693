"""Decoding graphs, the phone language model and the Viterbi search."""
