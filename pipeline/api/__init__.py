"""What the commands do. Each is one function, which `pipeline` exports and the command line is built from.

A module that holds commands imports its work inside them, so that `--help` loads no numerical library.
"""
