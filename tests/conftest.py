import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from stair_core.devices import gpu_count

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=30, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not gpu_count():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests out of the user's video and weight caches."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STAIR_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """Real videos, true flow and official lists, which may not be redistributed."""
    if not os.environ.get("STAIR_TEST_DATA"):
        pytest.skip("STAIR_TEST_DATA is not set")
    return Path(os.environ["STAIR_TEST_DATA"]).resolve()
