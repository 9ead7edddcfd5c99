import pytest

from dagwarden.demo.pool import sites
from tests.conftest import TOOLS
from tests.e2e.differential.workspace import QUICK, tools_first

pytest.register_assert_rewrite("tests.e2e.differential.comparison")

DAGMAN_25 = TOOLS / "dagman25" / "bin"
NOT_INSTALLED = pytest.mark.skipif(not DAGMAN_25.exists(), reason="make test-matrix installs it")


@pytest.fixture(params=[23, pytest.param(25, marks=NOT_INSTALLED)], ids="dagman{}".format)
def version(request):
    return request.param


@pytest.fixture
def start_comparison(start_pool, version):
    from tests.e2e.differential.comparison import Comparison  # once its asserts are registered

    def start(config=""):
        access_point = start_pool(sites(3, 4), QUICK + config)
        return Comparison(access_point, tools_first(DAGMAN_25) if version == 25 else None)

    return start
