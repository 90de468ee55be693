"""A trained model: its front end, network and decoder, its file, and the bundled English one."""
