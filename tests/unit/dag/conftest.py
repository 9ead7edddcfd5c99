import pytest

from dagwarden.dag.guard import GuardOptions, prepare
from dagwarden.dag.invocation import Invocation
from dagwarden.state.home import Home

USUAL = {"pool_attribute": "Site", "host_attribute": "Machine", "max_refunds": 10, "observe": False}


@pytest.fixture
def guard(tmp_path, monkeypatch):
    """Writes the files, and prepares x.dag or what the arguments name."""
    monkeypatch.setenv("CONDOR_CONFIG", "/dev/null")

    def prepare_files(files, *arguments, folder=tmp_path, key="a" * 32, **more):
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        options = GuardOptions(key=key, home=Home(tmp_path / "home", "ap"), **USUAL | more)
        return prepare(Invocation.parse(arguments or ["x.dag"], folder), options)

    return prepare_files
