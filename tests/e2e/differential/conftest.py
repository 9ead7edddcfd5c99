import pytest

from dagwarden.demo.pool import sites
from tests.e2e.differential.workspace import QUICK

pytest.register_assert_rewrite("tests.e2e.differential.comparison")


@pytest.fixture
def start_comparison(start_pool):
    from tests.e2e.differential.comparison import Comparison  # once its asserts are registered

    def start(config=""):
        return Comparison(start_pool(sites(3, 6), QUICK + config))

    return start
