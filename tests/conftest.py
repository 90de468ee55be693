import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real speech that PHONEPIPE_DATA names."""
    if not os.environ.get("PHONEPIPE_DATA"):
        pytest.skip("PHONEPIPE_DATA is not set")
    return Path(os.environ["PHONEPIPE_DATA"])
