"""What the commands do, callable from Python. One module per command, so that each imports only its own."""
