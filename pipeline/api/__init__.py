"""The Python interface, which `pipeline` exports: plain arguments in front of the workflows."""
