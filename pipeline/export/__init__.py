"""A model as one ONNX graph, from waveform to posteriors."""
