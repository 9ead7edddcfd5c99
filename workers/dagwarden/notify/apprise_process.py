"""One call of Apprise, in a process that can be killed. What Apprise logs may quote the URL, so the
exit code is the only answer. Standard input has the URL, and a title and a text unless it is only
to be checked.
"""

from __future__ import annotations

import json
import re
import sys

FAILED, NOT_INSTALLED, BAD_URL = 1, 3, 4
_MENTION = re.compile(r"(?<!\w)@|<(?=[!#])")  # such as @everyone or <!channel>, in a pool's name


def main(url: str, *message: str) -> int:
    try:
        import apprise
    except ImportError:
        return NOT_INSTALLED
    if (service := apprise.Apprise.instantiate(url)) is None:
        return BAD_URL
    if not message:
        return 0
    if service.overflow_mode == apprise.OverflowMode.UPSTREAM:  # which would refuse a long text
        service.overflow_mode = apprise.OverflowMode.TRUNCATE
    title, text = (_MENTION.sub("\\g<0>\u200b", each) for each in message)
    sent = apprise.Apprise(service).notify(text, title, body_format=apprise.NotifyFormat.TEXT)
    return 0 if sent else FAILED


if __name__ == "__main__":
    sys.exit(main(*json.load(sys.stdin)))
