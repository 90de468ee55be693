"""Recordings in plain folders, perhaps one per split and per speaker, with label files beside them."""

from pipeline.corpus.layouts.listing import Entry, Listing, Place
from pipeline.corpus.paths import shared_depth, split_named, split_of_folders, telling_folders


def find(place: Place) -> Listing | None:
    if not place.audio:
        return None
    folders = {name: telling_folders(name) for name in place.audio}
    splits = {name: split_of_folders(folders[name]) for name in folders}
    # Val or Dev may be a person; a split needs company, or must hold the whole corpus.
    if None in splits.values() and len(set(splits.values())) < 3:
        splits = dict.fromkeys(splits)
    else:
        folders = {name: [f for f in found if not split_named(f)] for name, found in folders.items()}
    depth = shared_depth(found[:-1] for found in folders.values())  # The last folder is never a wrapper.
    entries = [
        Entry(name, name, audio, speaker=next(iter(folders[name][depth:]), None), split=splits[name])
        for name, audio in place.audio.items()
    ]
    has_subfolders = any(len(found) > depth + 1 for found in folders.values())
    speakers_from = "the top folders; for those inside them see --speakers" if has_subfolders else "folder names"
    return Listing("folders of recordings" if place.path.is_dir() else "one recording", speakers_from, entries)
