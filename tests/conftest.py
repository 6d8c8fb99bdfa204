import os
import signal
from importlib.util import find_spec
from pathlib import Path

import platformdirs
import pytest
from hypothesis import HealthCheck, settings

from stair_core.parallel.devices import gpu_count
from tests.support.commands import TINY, make_dataset, stair, training
from tests.support.fabricate import make_demo

PEERS = "torch", "transformers"

# Compiled kernels outlive the private cache below.
os.environ.setdefault("NUMBA_CACHE_DIR", platformdirs.user_cache_dir("stair-actions"))

# Tests that a shell runs in the background ignore Ctrl-C, and the commands that they start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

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


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Class folders with 15 training and 6 validation videos. Read only."""
    return make_dataset(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def runs(data, tmp_path_factory):
    """A finished run of each kind. Read only."""
    folder = tmp_path_factory.mktemp("runs")
    for recipe in TINY:
        stair(*training(recipe, data, folder / recipe.removesuffix("-small")))
    stair("fuse", folder / "spatial", folder / "temporal", "--out", folder / "two-stream")
    return folder


@pytest.fixture(scope="session")
def demo_runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    make_demo(folder)
    return folder


@pytest.fixture(scope="session")
def downloads():
    """For tests of published models. The hub's client keeps them in its own cache from one test run to the next."""
    if not os.environ.get("STAIR_TEST_DOWNLOADS"):
        pytest.skip("needs a large download, and STAIR_TEST_DOWNLOADS is not set")


def skipped_without_peer(report, path):
    """PyTorch is gigabytes, so it is an extra. A test that cannot import it is skipped."""
    for peer in PEERS:
        if report.failed and f"No module named '{peer}'" in str(report.longrepr) and not find_spec(peer):
            report.outcome, report.longrepr = "skipped", (str(path), 0, f"needs {peer}: run with EXTRAS=peers")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return skipped_without_peer((yield), collector.path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return skipped_without_peer((yield), item.path)
