import pytest

from tests.report.fabricate import make_demo


@pytest.fixture(scope="session")
def demo_runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    make_demo(folder)
    return folder
