"""The way in from Python. It takes the steps of `dagwarden submit`, less the submit itself."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from dagwarden.condor.dag_submit import HTCondorException, Submit, words_of
from dagwarden.config import Settings, Site
from dagwarden.dag import layout
from dagwarden.dag.guard.already_running import refuse_if_running
from dagwarden.dag.invocation import Invocation
from dagwarden.errors import DagwardenError
from dagwarden.protect import choosing, common, dags
from dagwarden.state.home import Home

# The bindings give these options to DAGMan by its environment.
IN_ENVIRONMENT = {
    "_CONDOR_DAGMAN_CONFIG_FILE": "-config",
    "_CONDOR_SCHEDD_ADDRESS_FILE": "-schedd-address-file",
    "_CONDOR_SCHEDD_DAEMON_AD_FILE": "-schedd-daemon-ad-file",
}


def guarded_submit(path: str, options: dict[str, int | bool | str]) -> Submit:
    home, named = Home.locate(), Invocation(Path.cwd(), (path,), ())
    dag = named.dags[0]
    if choosing.stands_aside(site := Site.find()):
        return Submit.from_dag(path, options)
    try:
        settings = choosing.settings_for(home, site, dag, {})
        with dags.turn_to_submit(home, named):
            # First, since `force` makes the bindings delete a running DAG's files.
            refuse_if_running(named)
            submit = Submit.from_dag(path, options)
            try:
                submit["executable"] = str(_guard(home, _invocation_of(submit), settings))
            except BaseException:
                # It would make the bindings refuse the next try.
                named.beside_dag(".condor.sub").unlink(missing_ok=True)
                raise
    except DagwardenError as error:
        raise HTCondorException(str(error)) from None
    return submit


def _invocation_of(submit: Submit) -> Invocation:
    """Read back from the description, so that options mean just what the bindings make of them."""
    invocation = Invocation.of_dagman(words_of(submit, "arguments"), Path.cwd(), "")
    variables = (word.partition("=") for word in words_of(submit, "environment"))
    more = [(IN_ENVIRONMENT[name], value) for name, _, value in variables if name in IN_ENVIRONMENT]
    options = (*invocation.options, *more, ("-dagman", submit["executable"]))
    return replace(invocation, options=options, may_run_elsewhere=True)


def _guard(home: Home, invocation: Invocation, settings: Settings) -> Path:
    """Returns the launcher. The service finds the DAG once that has started."""
    common.bring_up(home, settings)
    guard, _ = dags.guard_and_register(home, invocation, settings)
    dags.list_unprotected(guard)
    return guard.folder / layout.LAUNCHER
