import pytest

from dagwarden.model import Ending, Outcome
from dagwarden.policy.outcome import classify
from dagwarden.policy.settings import PolicySettings

AT_MACHINE = (
    "Transfer output files failure at execution point slot1@ep while sending files to "
    "access point ap. Details: (errno 2)"
)
AT_ACCESS_POINT = (
    "Transfer input files failure at access point ap while sending files to "
    "execution point slot1@ep. Details: (errno 2)"
)
FULL_DISK = (
    "Error from slot1@ep: STARTER at 10.0.0.2 failed to send file(s) to <10.0.0.1:9618>; "
    "SHADOW at 10.0.0.1 failed to write to file /home/out: (errno 28)"
)
NO_OUTPUT = (
    "Error from slot1@ep: STARTER at 10.0.0.2 failed to send file(s) to <10.0.0.1:9618>: error "
    "reading from /scratch/out: (errno 2); SHADOW failed to receive file(s) from <10.0.0.2:1>"
)
NO_INPUT = (
    "Error from slot1@ep: SHADOW at 10.0.0.1 failed to send file(s) to <10.0.0.2:1>: error "
    "reading from /home/in: (errno 2); STARTER failed to receive file(s) from <10.0.0.1:9618>"
)


@pytest.mark.parametrize(
    ("ending", "code", "reason", "outcome"),
    [
        (Ending.NONE, 0, "", Outcome.RUNNING),
        (Ending.EXIT, 0, "", Outcome.SUCCESS),
        (Ending.EXIT, 1, "", Outcome.FAILURE),
        (Ending.EXIT, -9, "", Outcome.FAILURE),
        (Ending.REQUEUE, 1, "", Outcome.FAILURE),
        (Ending.POST, 0, "", Outcome.SUCCESS),
        (Ending.POST, 3, "", Outcome.FAILURE),
        (Ending.HOLD, 1, "via condor_hold (by user ann)", Outcome.NEUTRAL),
        (Ending.HOLD, 3, "OnExitHold", Outcome.FAILURE),
        (Ending.HOLD, 6, "", Outcome.FAILURE),
        (Ending.HOLD, 23, "", Outcome.NEUTRAL),
        (Ending.HOLD, 14, "", Outcome.NEUTRAL),
        (Ending.HOLD, 12, AT_MACHINE, Outcome.FAILURE),
        (Ending.HOLD, 13, AT_ACCESS_POINT, Outcome.NEUTRAL),
        (Ending.EVICT, 0, "", Outcome.NEUTRAL),
        (Ending.EVICT, 1011, "", Outcome.NEUTRAL),
        (Ending.EVICT, 1025, "", Outcome.NEUTRAL),
        (Ending.EVICT, 1024, "", Outcome.FAILURE),
        (Ending.EVICT, 12, AT_MACHINE, Outcome.FAILURE),
        (Ending.EVICT, 13, AT_ACCESS_POINT, Outcome.NEUTRAL),
        (Ending.SHADOW, 0, NO_OUTPUT, Outcome.FAILURE),
        (Ending.SHADOW, 0, NO_INPUT, Outcome.NEUTRAL),
        (Ending.SHADOW, 0, FULL_DISK, Outcome.NEUTRAL),
        (Ending.DISCONNECT, 0, "", Outcome.FAILURE),
        (Ending.REMOVE, 0, "via condor_rm (by user ann)", Outcome.NEUTRAL),
        (Ending.REMOVE, 0, "The job attribute PeriodicRemove expression", Outcome.FAILURE),
        (Ending.REMOVE, 0, "The system macro SYSTEM_PERIODIC_REMOVE expression", Outcome.FAILURE),
    ],
)
def test_each_ending_has_its_outcome(ending, code, reason, outcome):
    assert classify(ending, code, 0, reason, PolicySettings()) is outcome


def test_the_settings_name_whose_fault_a_code_is():
    settings = PolicySettings(
        job_fault_exit_codes=(2,), job_fault_hold_codes=(34,), pool_fault_hold_codes=(13,)
    )

    assert classify(Ending.EXIT, 2, 0, "", settings) is Outcome.NEUTRAL
    assert classify(Ending.REQUEUE, 2, 0, "", settings) is Outcome.NEUTRAL
    assert classify(Ending.EXIT, 34, 0, "", settings) is Outcome.FAILURE
    assert classify(Ending.HOLD, 34, 102, "", settings) is Outcome.NEUTRAL
    assert classify(Ending.HOLD, 13, 2, AT_ACCESS_POINT, settings) is Outcome.FAILURE
