"""Isolated words: clips to templates of one length, a KL transform, and the phone path's network and training."""
