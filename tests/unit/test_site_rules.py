"""A site's rules, as HTCondor's real tools find them in a configuration file."""

import os

import pytest

from dagwarden.condor.site_rules import read_site_rules
from dagwarden.job.terms import Rank, SiteRules

HOLD, REMOVE = "SYSTEM_PERIODIC_HOLD", "SYSTEM_PERIODIC_REMOVE"


@pytest.fixture
def rules(tmp_path):
    def read(text):
        (config := tmp_path / "condor_config").write_text(f"{text}\n")
        return read_site_rules({"CONDOR_CONFIG": str(config), "PATH": os.environ["PATH"]})

    return read


def transforms(*bodies):
    blocks = (f"JOB_TRANSFORM_t{n} @=end\n{body}\n@end" for n, body in enumerate(bodies))
    names = " ".join(f"t{n}" for n in range(len(bodies)))
    return "\n".join([f"JOB_TRANSFORM_NAMES = {names}", *blocks])


def limits(found):
    return found.most_starts, found.most_holds


def test_a_usual_site_has_no_limit_and_replaces_nothing(rules):
    found = rules("")

    assert found == SiteRules(defaults=found.defaults)
    assert set(found.defaults) <= {"RequestMemory", "RequestDisk"}


def test_a_configuration_that_cannot_be_read_has_no_rules(rules):
    assert rules("not a setting") == SiteRules()


@pytest.mark.parametrize(
    ("text", "most"),
    [
        (f"{HOLD} = NumJobStarts > 30", 30),
        (f"{REMOVE} = JobRunCount >= 10", 9),
        (f"{HOLD} = JobStatus == 1 && NumJobStarts > 0", 1),
        (f"{HOLD} = JobStatus == 1 && NumShadowStarts >= 2", 2),
        (f"{HOLD} = NumJobStarts > 7\n{REMOVE} = NumJobStarts > 4", 4),
        (f"MOST = 5\n{HOLD} = MY.NumJobStarts - $(MOST) > 0", 5),
        (f"{HOLD} = NumJobStarts > 2 ? 1 : 0", 2),
        (f"{HOLD} @=end\n  false ||\n  NumJobStarts > 3\n@end", 3),
        (f"{HOLD}_NAMES = size, Restarts\n{HOLD}_Restarts = NumJobStarts > 3", 3),
        (f"{HOLD} = NumJobStarts > 9\nSCHEDD.{HOLD} = NumJobStarts > 3", 3),
        (f'{HOLD} = regexp("^\\w+$", Owner) && NumJobStarts > 3', 3),
        (f"{HOLD} = true\n{REMOVE} = NumJobStarts > 3", 3),
        (f"{HOLD} = NoSuchAttribute > 1\n{REMOVE} = NumJobStarts > 3", 3),
        (f"{HOLD} = NumJobStarts > Most\n{transforms('DEFAULT Most 4')}", 4),
        (f"{HOLD}_Unlisted = NumJobStarts > 3", None),
        (f'{HOLD} = MemoryUsage > RequestMemory\n{HOLD}_REASON = "NumJobStarts > 1"', None),
        (f"{HOLD} = JobUniverse == 12 && NumJobStarts > 1", None),
        (f"{REMOVE} = JobStatus == 5 && time() - EnteredCurrentStatus > 86400", None),
        (f"{HOLD} = NumJobStarts > 1000", None),
    ],
)
def test_a_limit_on_starts_is_found_by_trying_it(rules, text, most):
    assert rules(text).most_starts == most


def test_a_limit_on_holds_is_no_limit_on_starts(rules):
    assert limits(rules(f"{REMOVE} = NumHolds > 2")) == (None, 2)


@pytest.mark.parametrize(
    ("listed", "rank"),
    [
        ("SUBMIT_ATTRS = Other, OnExitRemove", Rank.RETRIES),
        ("SUBMIT_ATTRS = +OnExitRemove", Rank.COMMANDS),
        ("SUBMIT_ATTRS = Other", None),
    ],
)
def test_a_default_of_submits_is_found_with_its_rank(rules, listed, rank):
    found = rules(f"OnExitRemove = ExitCode != 9\n{listed}")

    assert found.ranks.get("OnExitRemove") == rank
    assert found.defaults.get("OnExitRemove") == (rank and "ExitCode != 9")


@pytest.mark.parametrize("others", [(), ("REQUIREMENTS JobUniverse == 7\nSET Other 1",)])
def test_a_transforms_default_is_found(rules, others):
    found = rules(transforms("DEFAULT OnExitRemove ExitCode != 9", *others))

    assert (found.defaults["OnExitRemove"], found.ranks) == ("ExitCode != 9", {})
    assert not found.replaces_exit_policy


@pytest.mark.parametrize(
    ("body", "replaces"),
    [
        ("SET OnExitRemove true", (True, False)),
        ("SET Requirements TARGET.IsOurs", (False, True)),
        ("SET Requirements ($(MY.Requirements)) && TARGET.IsOurs", (False, False)),
        ("COPY Requirements Users\nSET Requirements Users && TARGET.IsOurs", (False, False)),
        ("SET OnExitRemove ($(MY.OnExitRemove:true)) && ExitCode != 9", (False, False)),
        ("REQUIREMENTS JobUniverse == 7\nSET Requirements true", (False, False)),
    ],
)
def test_a_transform_that_drops_what_we_add_is_found(rules, body, replaces):
    found = rules(transforms(body))

    assert (found.replaces_exit_policy, found.replaces_requirements) == replaces
    assert "OnExitRemove" not in found.defaults


@pytest.mark.parametrize(("text", "is_kept"), [("MemoryUsage ?: 512", True), ("512", False)])
def test_a_default_request_matters_only_if_it_follows_the_usage(rules, text, is_kept):
    found = rules(f"JOB_DEFAULT_REQUESTMEMORY = {text}")

    assert found.defaults.get("RequestMemory") == (text if is_kept else None)
