import subprocess
import sys

import pytest

from dagwarden_shim import submit


@pytest.mark.parametrize(
    ("text", "guarded"),
    [
        (b"a = 1\r\n  Queue 2\r\n", b"a = 1\r\nRULES\n  Queue 2\r\n"),
        (b"queue\nqueue \\\n 2", b"RULES\nqueue\nRULES\nqueue \\\n 2"),
        (b"a = \\\nqueue\n", b"a = \\\nqueue\n\n\nRULES\n"),
        (b"# a \\\nqueue", b"# a \\\nRULES\nqueue"),
        (b"a @=x\nqueue\n@x\nqueue", b"a @=x\nqueue\n@x\nRULES\nqueue"),
        (
            b"queue a in (\nqueue\n)\nqueue $(n)",
            b"RULES\nqueue a in (\nqueue\n)\nRULES\nqueue $(n)",
        ),
        (b"iter = 1\nqueue = 2\nIterate 2", b"iter = 1\nqueue = 2\nRULES\nIterate 2"),
        (b"iter @=x\nqueue\n@x\niter", b"iter @=x\nqueue\n@x\nRULES\niter"),
        (b"queue_size = 1\nqueue", b"queue_size = 1\nRULES\nqueue"),
    ],
)
def test_the_rules_go_before_each_queue_statement(text, guarded):
    assert submit.with_rules(text, b"RULES") == guarded


def test_optional_includes_are_read_here_or_left_out(tmp_path):
    (tmp_path / "a b.sub").write_text("queue")
    (tmp_path / "rules").write_text("include ifexist : $(DagwardenFolder)/$(DagwardenScope)$(JOB)")
    (tmp_path / "s+n%").write_text("detour = 1")

    def filtered(node):
        command = [
            sys.executable,
            "-IS",
            submit.__file__,
            tmp_path,
            "s+",
            "rules",
            node,
            "a%20b.sub",
        ]
        return subprocess.check_output(command, cwd=tmp_path)

    assert (filtered("n%25"), filtered("other")) == (b"detour = 1\nqueue", b"\nqueue")
