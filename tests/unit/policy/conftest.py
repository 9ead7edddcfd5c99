import pytest

from tests.unit.policy.story import Story


@pytest.fixture
def story():
    return Story()
