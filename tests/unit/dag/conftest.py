import pytest

from dagwarden.dag.guard import prepare
from dagwarden.dag.invocation import Invocation
from dagwarden.state.home import Home
from tests.support.guard_options import usual_options


@pytest.fixture
def guard(tmp_path, monkeypatch):
    """Writes the files, and prepares x.dag or what the arguments name."""
    monkeypatch.setenv("CONDOR_CONFIG", "/dev/null")

    def prepare_files(files, *arguments, folder=tmp_path, key="a" * 32, **more):
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        options = usual_options(
            Home(tmp_path / "home", "ap"), key=key, **{"pool_attribute": "Site"} | more
        )
        return prepare(Invocation.parse(arguments or ["x.dag"], folder), options)

    return prepare_files
