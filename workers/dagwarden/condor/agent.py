"""The one process that loads the bindings, to evaluate ClassAds. They are large and hold the GIL,
so they run only when needed, where they can be killed. One line of JSON in, one out.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from typing import Any

import htcondor2  # noqa: F401 (it adds HTCondor's own functions, such as stringListMember)

from dagwarden.condor import matching

CALLS: dict[str, Callable[..., Any]] = {
    "first_match": matching.first_match,
    "is_expression": matching.is_expression,
}


def serve() -> None:
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        try:
            reply = {"result": CALLS[name](*arguments)}
        except Exception as error:  # the bindings raise many kinds, and each goes to the caller
            reply = {"error": str(error) or type(error).__name__}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    serve()
