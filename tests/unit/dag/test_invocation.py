import re
import subprocess
from pathlib import Path

import pytest

from dagwarden.dag.guard import Guard, submit_command
from dagwarden.dag.invocation import Invocation
from dagwarden.errors import DagError

HERE = Path("/flows")


def test_options_may_be_abbreviated_and_follow_the_files():
    typed = ["a.dag", "-f", "-MAXJ", "3", "/b.dag", "-a", "x = 1", "-no_s", "-prio", "-2"]
    invocation = Invocation.parse([*typed, "-dagman", "mine"], HERE)
    assert invocation.dags == [HERE / "a.dag", Path("/b.dag")]
    assert invocation.no_submit
    assert submit_command(Guard(HERE / "g", HERE / "g/a.dag", 0, ()), invocation) == [
        *("condor_submit_dag", "-force", "-maxjobs", "3", "-append", "x = 1", "-no_submit"),
        *("-priority", "-2", "-dagman", "/flows/g/condor_dagman", "a.dag", "/b.dag"),
    ]


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ([], "No DAG file"),
        (["-force"], "No DAG file"),
        (["a.dag", "-bogus"], "-bogus is not an option"),
        (["a.dag", "-"], "- is not an option"),
        (["-maxidle", "a.dag"], "-maxidle needs a whole number"),
        (["a.dag", "-config"], "-config needs a value"),
        (["-config", "-f", "a.dag"], "-config needs a value"),
    ],
)
def test_a_bad_command_line_names_its_fault(arguments, problem):
    with pytest.raises(DagError, match=problem):
        Invocation.parse(arguments, HERE)


def test_every_option_that_condor_submit_dag_lists_is_known(monkeypatch):
    monkeypatch.setenv("CONDOR_CONFIG", "/dev/null")
    listing = subprocess.check_output(["condor_submit_dag", "-help"], text=True)
    listed = dict(re.findall(r"(?m)^ +(-(?!help|version)\S+) (<)?", listing))
    assert len(listed) > 30
    for flag, takes_value in listed.items():
        value = "1" if takes_value else None
        invocation = Invocation.parse([flag, *filter(None, [value]), "a.dag"], HERE)
        assert (invocation.options, invocation.names) == (((flag.lower(), value),), ("a.dag",))


def test_dagmans_own_flags_may_be_abbreviated_too():
    given = [
        "-p",
        "0",
        "-f",
        "-l",
        ".",
        "-Lock",
        "my.lock",
        "-Dag",
        "a.dag",
        "-DoRecov",
        "-Future",
        "1",
        "-force",
        "-UseDag",
    ]
    invocation = Invocation.of_dagman(given, HERE, "")
    flags = [flag for flag, _ in invocation.options]
    assert flags == ["-lockfile", "-dag", "-dorecovery", "-usedagdir", "-config"]
    assert (invocation.names, invocation.lock) == (("a.dag",), HERE / "my.lock")
