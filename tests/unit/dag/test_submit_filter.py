import os
import re
import subprocess

import pytest

OF_THE_NODE = (
    rb"Dagwarden(Report|FinalCodes|HasPost|HasSpare) = .*\n|DagwardenIsSpare(?s:.*?)endif\n"
)


@pytest.fixture
def filtered(guard, tmp_path):
    """Runs the command that the copy gives DAGMan for its one node, with other rules."""

    def run(text, rules="RULES", node="a", file="a.sub", lines="", whole=False, **options):
        prepared = guard({"x.dag": f'JOB {node} "{file}"\n{lines}', file: text}, **options)
        (prepared.folder / "root/job.sub").write_text(rules)
        command = re.search(rb'"(.*) \|"', prepared.dag.read_bytes())[1].split()
        env = os.environ | {"LC_ALL": "C.UTF-8"}
        output = subprocess.check_output(command, cwd=tmp_path, env=env)
        return output if whole else re.sub(OF_THE_NODE, b"", output)

    return run


@pytest.mark.parametrize(
    ("text", "guarded"),
    [
        (b"a = 1\r\n  Queue 2\r\n", b"a = 1\r\nRULES\n  Queue 2\r\n"),
        (b"queue\nqueue \\\n 2", b"RULES\nqueue\nRULES\nqueue \\\n 2\n"),
        (b"a = \\\nqueue\n", b"a = \\\nqueue\n\nRULES\n"),
        (b"# a \\\nqueue", b"# a \\\nRULES\nqueue\n"),
        (b"a @=x\nqueue\n@x\nqueue", b"a @=x\nqueue\n@x\nRULES\nqueue\n"),
        (
            b"queue a in (\nqueue\n)\nqueue $(n)",
            b"RULES\nqueue a in (\nqueue\n)\nRULES\nqueue $(n)\n",
        ),
        (b"iter = 1\nqueue = 2\nIterate 2", b"iter = 1\nqueue = 2\nRULES\nIterate 2\n"),
        (b"iter @=x\nqueue\n@x\niter", b"iter @=x\nqueue\n@x\nRULES\niter\n"),
        (b"queue_size = 1\nqueue", b"queue_size = 1\nRULES\nqueue\n"),
        (b"a = caf\xe9 %s \\n\nqueue", b"a = caf\xe9 %s \\n\nRULES\nqueue\n"),
        (b"a = $(Submit_File)\nqueue", b"SUBMIT_FILE = a.sub\na = $(Submit_File)\nRULES\nqueue\n"),
    ],
)
def test_the_rules_go_before_each_queue_statement(filtered, text, guarded):
    assert filtered(text) == guarded


@pytest.mark.parametrize("file", ["a b.sub", "-", "x=1", "100%41.sub", "Zürich.sub"])
def test_any_name_leads_to_the_file(filtered, file):
    assert filtered("queue", file=file) == b"RULES\nqueue\n"


@pytest.mark.parametrize(
    ("text", "lines", "is_seen"),
    [
        ('arguments = "-DAG y.dag"\r\n', "", True),
        ("arguments = -f \\\n-Dag y.dag\n", "", True),
        ("arguments = $(a)\n", 'VARS a a="-Dag y.dag"', True),
        ("arguments = $(a)\n", 'VARS a a="-Dag y.dag"\nSCRIPT POST a p', True),
        ("include : a.sub\ninclude ifexist: flags\n", "", True),
        ("include : a.sub\narguments = --dag my-dag -dagman\n", "", False),
    ],
)
def test_the_rules_hear_of_the_word_dag_wherever_it_is(filtered, tmp_path, text, lines, is_seen):
    (tmp_path / "flags").write_text("include : flags\narguments = -Dag y.dag")
    told = f"DagwardenSubmitDir = {tmp_path}\n" * is_seen

    assert filtered(f"{text}queue", lines=lines) == f"{told}{text}RULES\nqueue\n".encode()


def test_optional_includes_are_read_here_or_left_out(filtered, tmp_path):
    rules = "include ifexist : $(DagwardenFolder)/../$(DagwardenScope)$(JOB).own"
    (tmp_path / "n%.own").write_text("detour = 1")

    assert filtered("queue", rules, node="n%") == b"detour = 1\nqueue\n"
    assert filtered("queue", rules, node="other") == b"queue\n"


def submitted(text, retry, folder):
    """The job's ad, by the real condor_submit. DAGMan sets RETRY before it reads the file."""
    (folder / "filtered.sub").write_bytes(text)
    command = ["condor_submit", "-dry-run", "-", f"RETRY={retry}", "filtered.sub"]
    output = subprocess.check_output(command, cwd=folder, text=True)
    return dict(re.findall(r"(?m)^(\w+) ?= ?(.*)", output))


@pytest.mark.parametrize(
    ("lines", "options", "retry", "told"),
    [
        ("", {}, 0, "0 shim 0,0,0 0 0 false"),
        ("RETRY a 2 UNLESS-EXIT 3\nABORT-DAG-ON a 4", {}, 1, "1 job 0,3,4 0 0 false"),
        ("SCRIPT POST a p", {}, 0, "0 shim 0,0,0 1 1 false"),
        ("SCRIPT POST a p", {}, 1, "0 shim 0,0,0 1 1 true"),
        ("SCRIPT POST a p\nRETRY a 2", {}, 2, "2 shim 0,0,0 1 1 false"),
        ("SCRIPT POST a p\nRETRY a 2", {}, 3, "2 shim 0,0,0 1 1 true"),
        ("SCRIPT POST a p\nRETRY a 2", {"max_refunds": 0}, 2, "2 shim 0,0,0 1 0 false"),
        ("SCRIPT POST a p", {"post_shim": False}, 0, "0 post 0,0,0 1 0 false"),
    ],
)
def test_the_job_sees_the_users_own_retry_and_the_rules_hear_of_the_node(
    filtered, tmp_path, lines, options, retry, told
):
    text = "executable = /bin/true\nMY.Retry = $(RETRY)\nqueue"
    names = "Report", "FinalCodes", "HasPost", "HasSpare", "OnSpare:false"
    rules = 'MY.Told = "' + " ".join(f"$(Dagwarden{name})" for name in names) + '"'

    job = submitted(filtered(text, rules, lines=lines, whole=True, **options), retry, tmp_path)

    assert f"{job['Retry']} {job['Told'][1:-1]}" == told


def test_a_submit_file_that_has_gone_fails_the_submit(guard, tmp_path):
    copy = guard({"x.dag": "JOB a a.sub", "a.sub": "queue"}).dag
    (tmp_path / "a.sub").unlink()
    command = re.search(rb'"(.*) \|"', copy.read_bytes())[1].split()

    assert subprocess.check_output(command, cwd=tmp_path) == b"error : cannot read a.sub\n"
