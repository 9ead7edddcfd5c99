"""What the user is left with, on a real pool: stderr, the report, messages and hooks' notices."""

import json
from urllib.request import urlopen

from dagwarden.demo.pool import POOL_ATTRIBUTE, sites
from dagwarden.model import Place
from dagwarden.state import stderr_samples
from dagwarden.state.home import Home
from dagwarden.state.registry import Registry
from dagwarden.state.stderr_samples import Gap
from tests.support import gated
from tests.support.access_point import cluster_in
from tests.support.receivers import TOKEN, Mailer, chat
from tests.support.reference import QUICK_DAGMAN
from tests.support.waiting import wait_until

PRIVATE = "libprivate.so"
JOB = f"""\
#!/bin/sh
grep -q Site.=..pool0 "$_CONDOR_MACHINE_AD" || {{ echo all is well >&2; exit 0; }}
touch "$1/$2.runs"
until [ -e "$1/fail" ]; do sleep 0.2; done
echo "no {PRIVATE} for $2" >&2
exit 127
"""
WAYS = {
    "sent": "should_transfer_files = yes",
    "streamed": "should_transfer_files = yes\nstream_error = true",
    "direct": "should_transfer_files = no",
}
HOOKS = """\
from dagwarden.hooks import on

def note(event, text):
    with open(event.options["work"] + "/heard", "a") as file:
        print(text, file=file)

@on("notice")
def new(event):
    note(event, f"{event.notice.kind}:{event.notice.pool}:{event.notice.exit_code}")

@on("completion", "hold", "change")
def released(event):
    if not (event.completion or event.hold or event.change):
        note(event, "surprised")
"""


def kept(ap, cluster, pool):
    registry = Registry(Home(ap.home, Home.locate().host))
    folder = registry.folder_of(registry.find(str(cluster)).key)
    return stderr_samples.of_place(stderr_samples.load(folder), Place(pool))


def holders(ap, secret):
    """Redis's own files are among those searched."""
    files = [path for folder in (ap.home, ap.work) for path in folder.rglob("*") if path.is_file()]
    return [path for path in files if secret.encode() in path.read_bytes()]


def test_refunded_jobs_leave_their_stderr_in_the_report_and_the_user_is_told(start_pool, tmp_path):
    mailer = Mailer(tmp_path / "mail")
    ap = start_pool(sites(2, 3), QUICK_DAGMAN)
    (tmp_path / "job.sh").write_text(JOB)
    (tmp_path / "job.sh").chmod(0o755)
    first_on_pool0 = f'requirements = ({POOL_ATTRIBUTE} == "pool0") == isUndefined(LastRemoteHost)'
    common = f"executable = {tmp_path}/job.sh\n{first_on_pool0}"
    nodes = {
        name: f"{common}\narguments = {ap.work} {name}\nerror = logs/{name}.err\n{way}"
        for name, way in WAYS.items()
    }
    (ap.work / "logs").mkdir()
    dag = gated.write(ap, nodes)
    gated.open_gate(ap)
    with chat() as server:
        ap.configure(
            f'notify = ["me@example.org", "{server.url}"]\npool_fault_exit_codes = [127]\n'
            f'hooks = ["mine:new", "mine:released"]\nhook_options.work = "{ap.work}"'
        )
        refused = ap.dagwarden("submit", dag, check=False)
        assert refused.returncode and 'dagwarden.toml:3: Hook "mine:new"' in refused.stderr
        assert not ap.queue("true", "ClusterId") and not list(ap.work.glob("*.dagwarden"))
        (ap.home / "hooks").mkdir()
        (ap.home / "hooks/mine.py").write_text(HOOKS)

        cluster = ap.submit(dag, env={"_CONDOR_SENDMAIL": str(mailer.program)})
        wait_until(lambda: len(list(ap.work.glob("*.runs"))) == len(WAYS))
        ap.write("fail", "")

        assert ap.wait_for_exit(cluster) == 0
        wait_until(lambda: any("succeeded" in each["title"] for each in server.received))
    wait_until(lambda: any("succeeded" in each["Subject"] for each in mailer.letters()))

    assert {path.read_text() for path in ap.work.glob("logs/*")} == {"all is well\n"}
    texts = {each.attempt.node: each.text for each in kept(ap, cluster, "pool0")}
    assert texts == {name: f"no {PRIVATE} for {name}" for name in WAYS}
    (report,) = ap.work.glob("*report*")
    assert PRIVATE in report.read_text()
    mail, said = "".join(each.get_content() for each in mailer.letters()), str(server.received)
    for text in (mail, said):
        assert "pool0 is excluded" in text and text.count(str(report)) == 1
    assert set((ap.work / "heard").read_text().split()) == {"excluded:pool0:None", "ended:None:0"}

    status = ap.status()
    shown = [urlopen(status["url"] + route).read().decode() for route in ("/", "/metrics")]
    shown += [mail, said, json.dumps(status), ap.dagwarden("events").stdout]
    assert [text for text in shown if PRIVATE in text or TOKEN in text] == []
    ap.dagwarden("down")
    for path in holders(ap, PRIVATE) + holders(ap, TOKEN):
        assert path.stat().st_mode & 0o777 == 0o600
        assert path.parent.name != "logs" and "redis" not in path.parts


def test_retries_held_jobs_and_plain_jobs_keep_their_own_stderr(start_pool):
    """Side by side, since most of their time is spent waiting for HTCondor."""
    ap = start_pool(sites(3, 3), QUICK_DAGMAN)
    dag, jobs = submit_a_retry_and_a_hold(ap), submit_plain_jobs(ap)

    check_plain_jobs(ap, jobs)
    check_the_retry_and_the_hold(ap, dag)
    check_the_report_of_jobs_that_end_with_the_service_down(ap, jobs)


def submit_a_retry_and_a_hold(ap):
    ap.write("says.sh", '#!/bin/sh\necho "$1" >&2\nexit "$2"\n', 0o755)
    says = "executable = says.sh\nshould_transfer_files = yes\nerror = $(JOB).err\n"
    nodes = {
        "again": f"{says}arguments = try$(RETRY) 3\n{gated.on('pool0')}",
        "held": f"{says}arguments = oops 0\ntransfer_output_files = lost\n{gated.on('pool1')}",
    }
    ap.write("pre.sh", f'#!/bin/sh\n[ "$1" = 0 ] || exec ./wait.sh {ap.work}/retry\n', 0o755)
    dag = gated.write(ap, nodes, extra="RETRY again 1\nSCRIPT PRE again pre.sh $RETRY")
    gated.open_gate(ap)
    return ap.submit("--max-refunds", "0", dag)


def check_the_retry_and_the_hold(ap, cluster):
    wait_until(lambda: kept(ap, cluster, "pool0"))
    # HTCondor's whole seconds cannot tell the tries apart if one starts as the other ends.
    wait_until(lambda: ap.history("ExitCode == 3 && time() > EnteredCurrentStatus"), every=0.5)
    ap.write("retry", "")
    wait_until(lambda: len(kept(ap, cluster, "pool0")) == 2)
    assert [each.text for each in kept(ap, cluster, "pool0")] == ["try1", "try0"]
    assert wait_until(lambda: kept(ap, cluster, "pool1"))[0].text == "oops"


def submit_plain_jobs(ap):
    ap.write("job.sh", JOB.replace("pool0", "pool"), 0o755)
    ap.write(
        "jobs.sub",
        f"executable = job.sh\narguments = {ap.work} $(Process)\nerror = $(file)\n"
        f'requirements = {POOL_ATTRIBUTE} == "$(pool)"\nhold = $(held)\n'
        "queue pool, held, file from (\npool0 false öwn.err\n"
        "pool1 false both.err\npool1 false both.err\npool2 true last.err\n)\n",
    )
    return cluster_in(ap.dagwarden("submit-jobs", "--max-refunds", "0", "jobs.sub").stdout)


def check_plain_jobs(ap, cluster):
    wait_until(lambda: len(list(ap.work.glob("*.runs"))) == 3)
    ap.write("fail", "")

    (own,) = wait_until(lambda: kept(ap, cluster, "pool0"))
    assert own.text == f"no {PRIVATE} for 0"
    wait_until(lambda: [each.gap for each in kept(ap, cluster, "pool1")] == [Gap.SHARED] * 2)


def check_the_report_of_jobs_that_end_with_the_service_down(ap, cluster):
    ap.dagwarden("down")
    ap.run("condor_release", cluster)
    wait_until(lambda: not ap.queue(f"ClusterId == {cluster}", "ClusterId"), every=1)
    ap.dagwarden("up")
    (report,) = wait_until(lambda: list(ap.work.glob("*report*")))
    assert report.name.startswith("jobs.sub") and report.stat().st_mode & 0o777 == 0o600
    assert kept(ap, cluster, "pool2")[0].text == f"no {PRIVATE} for 3"
