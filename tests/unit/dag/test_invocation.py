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
