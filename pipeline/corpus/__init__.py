"""Reading a corpus: layouts list its utterances, annotations fill them in, and an inventory encodes them.

`reading.read_corpus` takes those steps in turn, and `records.Utterance` goes through all of them.
"""
