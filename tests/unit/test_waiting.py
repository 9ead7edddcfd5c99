import pytest

from tests.support.waiting import wait_until


def test_a_failed_wait_says_what_it_waited_for_and_what_it_saw():
    def states():
        return {"pool3": "healthy"}

    with pytest.raises(AssertionError) as failure:
        wait_until(lambda: states()["pool3"] == "excluded", seconds=0)

    assert 'states()["pool3"] == "excluded"' in str(failure.value)
    assert "states gave {'pool3': 'healthy'}" in str(failure.value)
