"""Frame and phone metrics, with intervals over speakers."""
