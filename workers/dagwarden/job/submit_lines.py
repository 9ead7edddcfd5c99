"""The submit lines that protect a job. They build on the user's own, wherever those are set.

VARS and queue items can set a command after these lines, so `if defined` may miss one. Macros
expand late, so the exit policy asks in ClassAd terms: a list that holds an unset macro is empty.
Only functions look into it: in a daemon's cache, `{...}[0]` cannot see the job's attributes.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

from dagwarden.job import expressions, second_opinion
from dagwarden.job.expressions import AVOID, CLAUSE
from dagwarden.job.second_opinion import (
    FOLLOWS_USAGE,
    HEAD_START,
    HISTORY_LENGTH,
    ON_EXIT_REMOVE,
    OWN_EXIT,
    PERIODIC_RELEASE,
    POLICIES,
    REQUESTS,
    HeadStart,
)
from dagwarden.job.states import HELD
from dagwarden.job.terms import Rank, SiteRules, Terms

# Submit appends one of these to a job's requirements: the most specific that is set.
SITE_CLAUSES = ("APPEND_REQUIREMENTS", "APPEND_REQ_VANILLA", "APPEND_REQ_VM")
# What the way in says of the job: how its end is reported, the results that its node acts on,
# whether the node has a POST script, and a spare try, and whether this is that try.
MACROS = [f"Dagwarden{name}" for name in ("Report", "FinalCodes", "HasPost", "HasSpare", "OnSpare")]
REPORT, FINAL_CODES, HAS_POST, HAS_SPARE, ON_SPARE = MACROS
KIND_ATTRIBUTES = ["RequestCpus", "RequestMemory", "RequestDisk", "RequestGPUs", "RequireGPUs"]
KIND_ATTRIBUTES += ["ContainerImage", "DockerImage", "Requirements"]
KIND_LETTERS = 190  # so that the line stays short in the user's log
IF_FIRST = f"if ! defined MY.{HEAD_START}"  # only before the first of several queue lines


def for_each_job(key: str, terms: Terms, *, observe: bool) -> list[str]:
    heading = f'"$(DagwardenEpoch) $({REPORT}):", $Fq(RETRY)'
    clause = [
        *("if defined MY.Requirements", f"MY.Requirements = ($(MY.Requirements)) && {CLAUSE}"),
        "endif",
    ]
    return [
        f'MY.{expressions.DAG} = "{key}"',
        "DagwardenEpoch = 0",
        *([] if observe else clause),
        *_ask_for_attributes(terms),
        *(_second_opinion(terms) if terms.allows_reruns and not observe else []),
        "if defined submit_event_user_notes",
        "elif defined MY.SubmitEventUserNotes",
        "else",
        f"MY.SubmitEventUserNotes = {notes(key, heading, f'$({HAS_POST}:0)')}",
        "endif",
    ]


def site_clauses(values: Mapping[str, str]) -> dict[str, str]:
    """Ours goes where the site's own go, which no submit file or VARS can overwrite."""
    clauses = {name: f"({values[name]}) && {CLAUSE}" for name in SITE_CLAUSES if values[name]}
    return {SITE_CLAUSES[0]: CLAUSE} | clauses


def notes(key: str, heading: str, has_post: str) -> str:
    """Built by the schedd from the job's ad: a macro may hold a newline, which fails the submit.

    The note is `dagwarden KEY EPOCH REPORT:RETRY KIND`, unless the user has set their own.
    The program counts by its name, since each node's DIR gives the same file another path.
    """
    program = 'replace(".*/", strcat("/", Cmd), "")'
    parts = [program, f'"{has_post}"', *(f"unparse({name})" for name in KIND_ATTRIBUTES)]
    # What follows our clause is what submit makes of the other attributes.
    filler = f"[[:space:]()]+|TARGET[.]|MY[.]|{AVOID}.*"
    whole = f'replaceAll("{filler}", join("|", {", ".join(parts)}), "")'
    # No function makes a digest, so a long text loses its middle.
    half = f"(.{{{KIND_LETTERS // 2}}})"
    kind = rf'replace("^{half}.+{half}\z", {whole}, "\1\2")'
    on_hold = f'JobStatus =?= {HELD} ? ":held " : " "'  # no event tells of such a hold
    success = '(JobSuccessExitCode ?: 0) =?= 0 ? "" : strcat(":ok", JobSuccessExitCode)'
    return f'strcat("dagwarden {key} ", {heading}, {success}, {on_hold}, {kind})'


def _ask_for_attributes(terms: Terms) -> list[str]:
    def new_names(listed: str) -> str:
        """The schedd shifts the history of a name twice if it is listed twice."""
        names = terms.place_attributes
        return ", ".join(f'stringListIMember("{n}", {listed}, " ,") ? "" : ",{n}"' for n in names)

    logged = f'",{",".join(terms.logged_attributes)}"'
    return [
        *_extend_list("job_machine_attrs", "JobMachineAttrs", new_names),
        *_extend_list("ulog_execute_attrs", "UserLogExecuteEventAttrs", lambda _: logged),
    ]


def _extend_list(command: str, attribute: str, added: Callable[[str], str]) -> list[str]:
    def extended(listed: str) -> str:
        return f"MY.{attribute} = strcat({listed}, {added(listed)})"

    return [
        f"if defined MY.{attribute}",
        extended(f"$(MY.{attribute})"),
        f"elif defined {command}",
        extended(f"$Fq({command})"),
        "else",
        extended(f'"$({command}) $({attribute})"'),
        "endif",
    ]


def _second_opinion(terms: Terms) -> list[str]:
    until = "{$(retry_until)}"
    futile = f"identicalMember(ExitCode, {until}) || identicalMember(true, {until})"
    own_length = f"$(MY.{HISTORY_LENGTH}:$(job_machine_attrs_history_length:0))"
    is_retry = f"$({ON_SPARE}:false) || (int($Fq(RETRY)) > 0) =?= true"
    head_start = f"$({HAS_SPARE}:0) ? {HeadStart.SPARE_TRY} : {HeadStart.NONE}"
    shared = second_opinion.attributes(terms, f"$({FINAL_CODES})", futile) | {
        HEAD_START: f"({is_retry}) ? {HeadStart.RETRIED} : {head_start}",
        AVOID: expressions.avoid(0, "false"),
        HISTORY_LENGTH: second_opinion.history_length(own_length),
    }
    others = (name for name in POLICIES if name != ON_EXIT_REMOVE)
    return [
        *(f"DagwardenRunsOnce.{universe} = true" for universe in ("grid", "parallel", "vm")),
        "if ! defined DagwardenRunsOnce.$(universe:vanilla)",
        *(line for name in others for line in _other_policy(name, terms.site)),
        *(line for name in REQUESTS for line in _request(name, terms.site)),
        IF_FIRST,
        *_set(shared),
        *_exit_policy(futile, terms.site),
        "endif",
        "endif",
    ]


def _exit_policy(futile: str, site: SiteRules) -> list[str]:
    """Ours replaces the one that submit makes of max_retries and its kin, so it repeats that."""
    own = _listed("on_exit_remove", ON_EXIT_REMOVE)
    codes = f"size({_listed('success_exit_code', 'JobSuccessExitCode')}) + size({{$(retry_until)}})"
    has_retries = f"size({_listed('max_retries', 'JobMaxRetries')}) + {codes} > 0"
    ends = (
        f"NumJobCompletions > JobMaxRetries || ExitCode =?= (JobSuccessExitCode ?: 0) || {futile}"
    )
    # HTCondor keeps a job only if its exit policy is false: an undefined one removes it.
    removes, sites = f"!member(false, {own})", _sites(ON_EXIT_REMOVE, site, "true")
    retrying = f"({ends} || size({own}) > 0 && {removes})"
    composed = {
        Rank.NOTHING: f"{has_retries} ? {retrying}",
        Rank.RETRIES: f"{has_retries} ? ({codes} > 0 ? {retrying} : {sites})",
        Rank.COMMANDS: f"true ? {sites}",
    }[Rank(site.ranks.get(ON_EXIT_REMOVE, Rank.NOTHING))]
    return [
        f"if defined MY.{ON_EXIT_REMOVE}",
        f"MY.{OWN_EXIT} = $(MY.{ON_EXIT_REMOVE})",
        *_overrule(ON_EXIT_REMOVE, f"!member(false, {{$(MY.{ON_EXIT_REMOVE})}})"),
        "else",
        f"MY.{OWN_EXIT} = {composed} : size({own}) > 0 ? {removes} : {sites}",
        *_overrule(ON_EXIT_REMOVE, OWN_EXIT),
        "endif",
    ]


def _other_policy(policy: str, site: SiteRules) -> list[str]:
    """A command may first be set between two queue lines."""

    def fires(listed: str) -> str:
        return f'anyCompare("!=", {listed}, 0)'

    command, sites = POLICIES[policy], _sites(policy, site, "false")
    own = _listed(command, policy)
    value = f"size({own}) > 0 ? {fires(own)} : {sites}" if policy in site.defaults else fires(own)
    if site.ranks.get(policy) == Rank.COMMANDS:
        value = sites
    forced = _overrule(policy, fires(f"{{$(MY.{policy})}}"))
    lines = [f"if defined MY.{policy}", IF_FIRST, *forced, "endif"]
    is_needed = policy == PERIODIC_RELEASE or policy in site.defaults
    for test in ["else"] if is_needed else [f"elif defined {name}" for name in (command, policy)]:
        lines += [test, *_overrule(policy, value)]
    return [*lines, "endif"]


def _overrule(policy: str, own: str) -> list[str]:
    return _set(second_opinion.overruling(policy, own))


def _set(attributes: Mapping[str, str]) -> list[str]:
    return [f"MY.{name} = {value}" for name, value in attributes.items()]


def _request(attribute: str, site: SiteRules) -> list[str]:
    """Only an expression that follows the job's usage: a plain amount may have a unit."""
    command, default = REQUESTS[attribute], site.defaults.get(attribute)

    def floor(name: str) -> list[str]:
        follows = f'regexp("^(?!.*MATCH_EXP).*({FOLLOWS_USAGE})", $Fq({name}), "i")'
        return [
            f"DagwardenFollowsUsage = {follows} =?= true ? 1 : 0",
            "if $INT(DagwardenFollowsUsage)",
            f"{name} = {second_opinion.floored(attribute, f'$({name})')}",
            *_set(second_opinion.floor_of(attribute)),
            "endif",
        ]

    lines = [f"if defined MY.{attribute}", *floor(f"MY.{attribute}")]
    lines += [f"elif defined {command}", *floor(command)]
    lines += [f"elif defined {attribute}", *floor(attribute)]
    if default:
        lines += ["else", f"{command} = {_escaped(default)}", *floor(command)]
    return [*lines, "endif"]


def _sites(policy: str, site: SiteRules, default: str) -> str:
    return f"({_escaped(site.defaults[policy])})" if policy in site.defaults else default


def _escaped(expression: str) -> str:
    return expression.replace("$", "$(DOLLAR)")


def _listed(command: str, attribute: str) -> str:
    """Submit takes either name for a command."""
    return f"{{$({command}:$({attribute}))}}"
