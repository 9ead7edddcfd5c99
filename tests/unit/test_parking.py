"""What a real pool cannot be made to show: a schedd stamps each job with its own version."""

import classad2
import htcondor2  # noqa: F401 (it gives ClassAds the function `split`)
import pytest

from dagwarden import parking


@pytest.mark.parametrize(
    ("version", "parks"),
    [("23.0.28", False), ("23.7.2", False), ("23.8.1", True), ("23.10.1", True), ("25.14.1", True)],
)
def test_a_failed_job_stays_in_the_queue_only_where_the_schedd_can_keep_it_idle(version, parks):
    attributes = parking.attributes(park_seconds=60) | {
        "CondorVersion": f'"$CondorVersion: {version} 2025-08-21 $"',
        parking.SETTLED: "0",
        parking.ON_EXIT_REMOVE: parking.on_exit_remove("true", 10, parking.codes([])),
    }
    failed = "JobUniverse = 5; JobStatus = 2; NumJobCompletions = 1; Requirements = true; "
    failed += "ExitBySignal = false; ExitCode = 1; "
    ours = "; ".join(f"{name} = {value}" for name, value in attributes.items())

    leaves = classad2.ClassAd(f"[{failed}{ours}]").eval(parking.ON_EXIT_REMOVE)

    assert leaves is (not parks)
