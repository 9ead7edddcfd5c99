import pytest

from tests.support.sketch import Sketch


@pytest.fixture
def sketch():
    return Sketch()
