"""An account as one HTML file that needs no other. It quotes stderr, so it is never served."""

from __future__ import annotations

from base64 import b64encode
from hashlib import sha256

from markupsafe import Markup

from dagwarden.report import sections
from dagwarden.report.account import Account
from dagwarden.web.rendering import STATIC, TEMPLATES
from dagwarden.web.timeline import Timeline


def html(account: Account) -> str:
    end = account.ended or account.time
    style, script = STATIC["page.css"], STATIC["report.js"]
    return TEMPLATES.get_template("report.html").render(
        account=account,
        sections=sections,
        timeline=Timeline(
            account.pools, account.spells(), account.step_seconds, account.started, end
        ),
        icon=b64encode(STATIC["icon.svg"]).decode(),
        style=Markup(style.decode()),
        script=Markup(script.decode()),
        hashes=[b64encode(sha256(each).digest()).decode() for each in (style, script)],
    )
