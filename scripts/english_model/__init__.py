"""The parts of build_english_model.py."""
