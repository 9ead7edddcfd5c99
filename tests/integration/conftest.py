from contextlib import ExitStack

import pytest

from tests.support.rig import Rig


@pytest.fixture
def start_rig(search_path, tmp_path_factory):
    """Starts the real service, with no schedd, and ends it after the test."""
    with ExitStack() as stack:
        yield lambda *settings, **options: stack.enter_context(
            Rig(tmp_path_factory.mktemp("rig"), *settings, **options)
        )
