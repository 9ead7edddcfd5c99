from functools import partial

import pytest

from tests.unit.job.schedd import Job, by_edits, by_submit_lines


@pytest.fixture(params=[by_edits, by_submit_lines], ids=["edited", "submitted"])
def submit(request):
    """Makes a protected job, by each way in."""
    return partial(Job, request.param)
