from pipeline.audio import find_audio


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return [folder / name for name in names]


def test_finds_any_suffix_case_and_skips_litter(tmp_path):
    wanted = touch(tmp_path, "Núria P/a b.flac", "b/SA1.WAV", "c.m4a")
    touch(tmp_path, "._c.wav", ".DS_Store", "__MACOSX/c.wav", ".trash/d.wav", "c.txt")
    assert find_audio(tmp_path) == wanted


def test_follows_links_once_and_prefers_real_names(tmp_path):
    touch(tmp_path, "corpus/real/a.wav", "other/b.wav")
    corpus = tmp_path / "corpus"
    (corpus / "alias").symlink_to(corpus / "real")
    (corpus / "linked").symlink_to(tmp_path / "other")
    (corpus / "real/loop").symlink_to(corpus)
    assert find_audio(corpus) == [corpus / "linked/b.wav", corpus / "real/a.wav"]
