"""The parts of build_scorers.py."""
