"""From a folder of recordings to a store of frames and labels."""
