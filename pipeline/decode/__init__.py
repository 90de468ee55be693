"""From posteriors to timed phones: the Viterbi search, recognition, alignment and confidences."""
