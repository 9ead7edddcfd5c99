"""Submit files keep their effect, whenever they are written, and the exclusion reaches them all."""

import re

from tests.e2e.differential.comparison import Case
from tests.e2e.differential.workspace import JOB

SITE = """\
APPEND_REQUIREMENTS = TARGET.Cpus > -1
APPEND_REQ_VANILLA @=end
    TARGET.SlotID =!= 5 ||
    TARGET.Cpus == 77
@end
APPEND_REQ_VM = $(NOTHING)
"""
# A submit event up to its note, in the older form and in the newer.
NAMED = r'(?:DAG Node: |DAGNodeName = ")(\w+).*\n    '
ON_0_OR_2 = 'GLIDEIN_Site == "pool0" || GLIDEIN_Site == "pool2"'
IN_VARS = ON_0_OR_2.replace('"', '\\"')
SUBMIT_FILES = {
    "own": f"requirements = {ON_0_OR_2}\nqueue 3\n",
    "forced": f"+Requirements = {ON_0_OR_2}\nqueue 3\n",
    "lines": "requirements @=end\nCpus > 0 &&\nMemory > 0\n@end\nqueue\n",
    "factory": "max_idle = 2\nqueue 3\n",
    "large": "request_memory = 0.5 GB\nqueue\n",
    "empty": "requirements = $(nothing)\nqueue\n",
    "attrs": "job_machine_attrs = Name, machine\nulog_execute_attrs = SlotID\nqueue\n",
    "forced_attrs": '+JobMachineAttrs = "Name"\n+UserLogExecuteEventAttrs = "SlotID"\nqueue\n',
    "notes": "submit_event_user_notes = mine\nqueue\n",
    "items": "queue words from (\n queue\n two\n)\n",
    "continued": "words = a \\\n queue\nnote @=end\nqueue\n@end\n\tQUEUE\t1\n",
    "branches": "if defined nothing\nqueue 5\nelse\nwords = $(SUBMIT_FILE)\nendif\nqueue",
    "local": "universe = Local\nqueue\n",
    "scheduler": "universe = scheduler\nqueue\n",
}
FILES = {f"{name}.sub": JOB + text for name, text in SUBMIT_FILES.items()}
STATIC = "".join(f"JOB {name} {name}.sub\n" for name in SUBMIT_FILES) + (
    "JOB several several.sub\n"
    f'JOB appended job.sub\nVARS appended APPEND requirements="{IN_VARS}"\n'
    f'JOB appended_forced job.sub\nVARS appended_forced APPEND +Requirements="{IN_VARS}"\n'
)
SEVERAL = {"several.sub": JOB + "words = first\nqueue\nwords = second\nqueue 2\n"}
ITERATE_FILES = {
    "long.sub": JOB + "iterate 2\n",
    "short.sub": JOB + "iter = 1\nITER words from (\n queue\n two\n)\n",
}
ITERATING = "JOB long long.sub\nJOB short short.sub\n"
OWN_CLAUSE = (
    "APPEND_REQ_VANILLA = $(NOTHING)\nAPPEND_REQUIREMENTS = $(APPEND_REQUIREMENTS) || false"
)
LATE = """\
JOB written written.sub
SCRIPT PRE written /bin/cp new.txt written.sub
JOB edited edited-1.sub
SCRIPT PRE edited /bin/cp new.txt edited-1.sub
JOB editor job.sub
SCRIPT POST editor /bin/cp new.txt edited-2.sub
JOB heir edited-2.sub
PARENT editor CHILD heir
SUBDAG EXTERNAL outer outer.dag DIR inner
SCRIPT PRE outer /bin/cp outer.txt outer.dag
RETRY outer 1
"""
LATE_FILES = {
    "new.txt": JOB + "words = new\nqueue\n",
    "edited-1.sub": JOB + "words = old\nqueue\n",
    "edited-2.sub": JOB + "words = old\nqueue\n",
    "inner/job.sub": "up = ..\n" + JOB + "queue\n",
    "inner/outer.txt": 'JOB a job.sub\nJOB b job.sub\nVARS b end="1,0"\n'
    "SUBDAG EXTERNAL s last.dag\n",
    "inner/last.dag": "CONFIG last.config\nJOB c job.sub\nSCRIPT PRE c ../act pre:c 0\n",
    "inner/last.config": "APPEND_REQ_VANILLA = TARGET.Cpus > -2\n",
}


def test_submit_files_keep_their_effect(start_comparison, version):
    comparison = start_comparison(SITE)
    shell = ("-SubmitMethod", "0", "x.dag")
    runs = comparison.check(
        Case("direct", STATIC, 0, FILES | SEVERAL),
        # The newer condor_submit refuses a second queue statement.
        Case("condor-submit", STATIC, 1 if version >= (25,) else 0, FILES | SEVERAL, shell),
        *([Case("iterate", ITERATING, 0, ITERATE_FILES)] if version >= (23, 10) else []),
        Case("late", LATE, 0, LATE_FILES),
        Case("own-clause", "CONFIG c\nJOB a job.sub\n", 0, {"c": OWN_CLAUSE}),
    )
    for guarded in runs:
        check_jobs(comparison, guarded)


def check_jobs(comparison, guarded):
    for name in ("direct", "condor-submit"):
        check_static_jobs(comparison, guarded[name])
    (ad,) = comparison.jobs_of(guarded["own-clause"])
    assert "(TARGET.Cpus > -1 || false) && (MY.DagwardenAvoid" in ad["Requirements"]
    late = guarded["late"]
    assert late.trace("job:heir") == ["job:heir . new"]
    ads = {ad["DAGNodeName"]: ad for ad in comparison.jobs_of(late)}
    assert "Cpus > -2" in ads["c"]["Requirements"]
    assert ads["a"]["Requirements"].count("DagwardenAvoid") == 1
    reported = {record["node"] for record in late.records("completion")}
    assert (
        len(reported) == 6 and "written" not in reported
    )  # its file was missing, so the log tells


def check_static_jobs(comparison, workspace):
    log = (workspace.folder / "x.dag.nodes.log").read_text()
    for ad in comparison.jobs_of(workspace):
        node = ad["DAGNodeName"]
        if node in ("own", "forced", "appended", "appended_forced"):
            assert ad["MachineAttrGLIDEIN_Site0"] == "pool2", node
        assert ("SlotID" in ad["Requirements"]) == (node not in ("forced", "appended_forced"))
        assert ("MachineAttrName0" in ad) == node.endswith("attrs")
    assert log.count("\tSlotID = ") == 2
    assert ("notes", "mine") in re.findall(rf"{NAMED}(.*)", log)
    kinds = dict(re.findall(rf"{NAMED}dagwarden {workspace.key} 7 shim:0 (act.*)\n", log))
    assert kinds["items"] == kinds["continued"] == kinds["factory"]
    assert kinds["own"] == kinds["appended"]
    assert len({kinds[node] for node in ("items", "own", "lines", "large")}) == 4
    local = [ad for ad in comparison.jobs if ad.get("DAGNodeName") in ("local", "scheduler")]
    assert local
    assert not any("DagwardenDag" in ad for ad in local)
