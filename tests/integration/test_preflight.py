"""Hooks and receivers that cannot work are refused, with the place and the remedy."""

import pytest

from dagwarden.config import Site
from dagwarden.errors import SettingsError
from dagwarden.protect.choosing import settings_for
from dagwarden.state.home import Home
from tests.support.receivers import TOKEN

MODULES = {
    "mine": 'print("hello")\ndef fine(event): ...\ndef bare(): ...\nnumber = 3\n',
    "broken": "import not_installed\n",
    "dies": "import os\nos._exit(0)\n",
}


@pytest.fixture
def check(tmp_path, monkeypatch):
    home = Home(tmp_path / "home", "ap")
    home.hooks.mkdir(parents=True)
    for name, text in MODULES.items():
        (home.hooks / f"{name}.py").write_text(text)
    home.settings.write_text('hooks = []\nnotify = ""')
    monkeypatch.setenv("CONDOR_CONFIG", "ONLY_ENV")
    for name in ("MAIL", "SENDMAIL"):
        monkeypatch.setenv(f"_CONDOR_{name}", "/none")

    def check(text):
        (tmp_path / "dagwarden.toml").write_bytes(f"\ufeff\r\n{text}".encode())
        (tmp_path / "dagwarden.toml").chmod(0o644)
        settings_for(home, Site(), tmp_path / "a.dag", {})

    return check


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('hooks = ["mine:fine", "absent"]', '"absent" cannot be imported (LookupError: No inst'),
        ('hooks = ["broken:hook"]', "No module named 'not_installed'"),
        ('hooks = ["mine:bare"]', "is not a function of one argument"),
        ('hooks = ["mine:number"]', "is not a function of one argument"),
        ('hooks = ["mine:fine", "dies:hook"]', '"dies:hook" ends the process'),
        ('hooks = ["webhook"]', "needs the option webhook_url. Set hook_options.webhook_url to"),
        (f'hooks = ["webhook"]\nhook_options.webhook_url = "{TOKEN}"', "cannot use the value"),
        ('hooks = ["more-memory"]\nhook_options.max_memory_mb = "8GB"', "to a number."),
        (f'notify = "slak://{TOKEN}"', "Apprise cannot use the URL slak://..."),
        (f'notify = ["{TOKEN}"]', "notify cannot be this. Give a mail address"),
        ('notify = "-oQ/tmp@example.org"', "Give a mail address"),
        ('notify = "me@example.org"', "This access point cannot send mail"),
    ],
)
def test_what_cannot_work_is_refused(check, tmp_path, text, said):
    with pytest.raises(SettingsError) as raised:
        check(text)

    assert raised.value.place == f"{tmp_path}/dagwarden.toml:2"
    assert said in str(raised.value) and TOKEN not in str(raised.value)


def test_what_works_passes_and_a_readable_url_is_warned_of(check, capfd):
    check(f'hooks = ["mine:fine", "more-memory"]\nnotify = "json://127.0.0.1/{TOKEN}"')

    printed, warned = capfd.readouterr()
    assert not printed and "chmod 600" in warned and TOKEN not in warned


def test_a_url_without_the_extra_says_what_to_install(check, tmp_path, monkeypatch):
    (tmp_path / "apprise.py").write_text("raise ModuleNotFoundError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    with pytest.raises(SettingsError, match=r"needs Apprise.*pip install.*dagwarden\[notify\]"):
        check('notify = "json://127.0.0.1"')
