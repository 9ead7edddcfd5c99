"""What `dagwarden.from_dag` raises and returns, beside the original. No schedd is needed."""

import subprocess
import sys

import htcondor2
import pytest

import dagwarden
from dagwarden.daemon import control
from dagwarden.dag.layout import Manifest
from dagwarden.state.home import Home
from dagwarden.state.registry import Registry


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("DAGWARDEN_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("CONDOR_CONFIG", "/dev/null")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "x.dag").write_text("JOB a a.sub\n")
    (tmp_path / "dagwarden.toml").write_text('pool_attribute = "Site"\n')
    yield Home.locate()
    control.stop(Home.locate())


def raised(from_dag, *arguments):
    with pytest.raises((htcondor2.HTCondorException, TypeError, ValueError, KeyError)) as caught:
        from_dag(*arguments)
    return caught.type, str(caught.value)


def test_importing_the_package_loads_nothing_else():
    code = "import sys, dagwarden; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not [name for name in loaded if name.startswith(("dagwarden.", "htcondor", "click"))]


@pytest.mark.parametrize(
    "arguments",
    [
        ("absent.dag", {}),
        ("x.dag", []),
        ("x.dag", {"": 1}),
        ("x.dag", {"maxidle": 1.5}),
        ("x.dag", {"no-such-option": 1}),
        ("x.dag", {"DoRescueFrom": 3}),
    ],
)
def test_a_bad_call_raises_what_the_original_does_and_leaves_nothing(arguments, home, tmp_path):
    assert raised(dagwarden.from_dag, *arguments) == raised(htcondor2.Submit.from_dag, *arguments)
    assert not list(tmp_path.glob("*.dag.*"))
    assert Registry(home).all() == []


def test_a_refusal_of_ours_names_its_cause_and_does_not_bar_the_next_try(tmp_path):
    (tmp_path / "dagwarden.toml").write_text("max_refund = 3\n")
    kind, message = raised(dagwarden.from_dag, "x.dag")
    assert kind is htcondor2.HTCondorException
    assert 'dagwarden.toml:1: "max_refund" is not a setting' in message

    (tmp_path / "dagwarden.toml").write_text('pool_attribute = "Site"\n')
    assert "Cannot find the program" in raised(dagwarden.from_dag, "x.dag", {"dagman": "/no"})[1]
    assert not (tmp_path / "x.dag.condor.sub").exists()


def test_only_the_program_differs_from_the_originals_description(tmp_path, home):
    (tmp_path / "my 'own'").write_text("#!/bin/sh\n")
    (tmp_path / "my 'own'").chmod(0o755)
    options = {"force": True, "UseDagDir": True, "dagman": str(tmp_path / "my 'own'")}
    options |= {"schedd-address-file": str(tmp_path / 'an "address"')}
    plain = dict(htcondor2.Submit.from_dag("x.dag", options))

    guarded = dagwarden.from_dag(tmp_path.joinpath("x.dag").relative_to(tmp_path), options)

    folder = tmp_path / "x.dag.dagwarden"
    assert isinstance(guarded, htcondor2.Submit)
    assert dict(guarded) == plain | {"executable": str(folder / "condor_dagman")}
    assert Manifest.load(folder).dagman == options["dagman"]
    (known,) = Registry(home).all()
    assert known.environment["_CONDOR_SCHEDD_ADDRESS_FILE"] == options["schedd-address-file"]
    # A second call is refused as the original's is, and the first one's result stays good.
    assert raised(dagwarden.from_dag, "x.dag") == raised(htcondor2.Submit.from_dag, "x.dag")
    assert known.own_guard() == folder
