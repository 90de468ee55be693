import pytest


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """Save text or bytes, and return the path. Session-wide, so that Hypothesis can use it."""
    folder = tmp_path_factory.mktemp("formats")

    def save(content, name="sample"):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder / name

    return save
