"""Annotating utterances: finding their label files, classifying the tiers, and cutting turns."""
