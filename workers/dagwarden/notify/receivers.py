"""Sends a message to one entry of the `notify` setting. No error quotes a URL: it is a secret."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
from collections.abc import Sequence
from email import policy
from email.message import EmailMessage
from typing import NamedTuple

from dagwarden.condor import tools
from dagwarden.config import MAIL_ADDRESS
from dagwarden.errors import NotifyError
from dagwarden.notify import apprise_process

SECONDS = 60.0
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
ADVICE = "Check the receiver, and notify in dagwarden.toml."


class Message(NamedTuple):
    subject: str
    text: str


def label(receiver: str) -> str:
    return receiver if MAIL_ADDRESS.fullmatch(receiver) else f"{receiver.partition(':')[0]}://..."


def check(receiver: str, environment: tools.Environment) -> None:
    """Sends nothing."""
    if not MAIL_ADDRESS.fullmatch(receiver):
        _call_apprise(receiver)
    elif not (_program("SENDMAIL", environment) or _program("MAIL", environment)):
        raise _no_mail()


def send(receiver: str, message: Message, environment: tools.Environment) -> None:
    """Mail goes the way of HTCondor's own, for notify_user: by its SENDMAIL, or else its MAIL."""
    if not MAIL_ADDRESS.fullmatch(receiver):
        return _call_apprise(receiver, *message)
    if program := _program("SENDMAIL", environment):
        status = _run(receiver, [program, "-t", "-i"], _letter(receiver, message))
    elif program := _program("MAIL", environment):
        status = _run(receiver, [program, "-s", message.subject, receiver], message.text.encode())
    else:
        raise _no_mail()
    if status:
        raise NotifyError(f"{program} ended with status {status} for {receiver}.", ADVICE)
    return None


def _program(setting: str, environment: tools.Environment) -> str | None:
    name = tools.setting(environment, setting)
    return name and shutil.which(name, path=f"{environment.get('PATH', SYSTEM_PATH)}:{SYSTEM_PATH}")


def _no_mail() -> NotifyError:
    return NotifyError(
        "This access point cannot send mail: HTCondor's SENDMAIL and MAIL name no program.",
        "Give a mail server's URL instead, as mailtos://USER:PASSWORD@SERVER?to=ADDRESS.",
    )


def _letter(address: str, message: Message) -> bytes:
    letter = EmailMessage(policy.default.clone(max_line_length=998))
    letter["To"], letter["Subject"] = address, message.subject
    letter["Auto-Submitted"] = "auto-generated"
    letter.set_content(message.text)
    return letter.as_bytes()


def _call_apprise(url: str, *message: str) -> None:
    command = [sys.executable, "-P", "-m", apprise_process.__name__]
    status = _run(url, command, json.dumps([url, *message]).encode())
    if status == apprise_process.NOT_INSTALLED:
        remedy = f"Run: {sys.executable} -m pip install apprise (the extra dagwarden[notify])."
        raise NotifyError(f"{label(url)} needs Apprise, which is not installed.", remedy)
    if status == apprise_process.BAD_URL:
        remedy = "`apprise --details` lists the forms. Your own server is jsons://HOST/PATH."
        raise NotifyError(f"Apprise cannot use the URL {label(url)} in notify.", remedy)
    if status:
        raise NotifyError(f"{label(url)} did not take the message.", ADVICE)


def _run(receiver: str, command: Sequence[str], data: bytes) -> int:
    try:
        return subprocess.run(
            command,
            input=data,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=SECONDS,
            check=False,
        ).returncode
    except subprocess.TimeoutExpired:
        raise NotifyError(f"{label(receiver)} gave no answer in {SECONDS:g} s.", ADVICE) from None
    except OSError as error:
        raise NotifyError(f"{command[0]} did not start ({error.strerror}).", ADVICE) from None
