import time
from pathlib import Path

import pytest

from dagwarden.config import NAMES, Settings, load_settings
from dagwarden.errors import SettingsError
from dagwarden.home import Home
from dagwarden.registry import Registration, Registry


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path / "home", "ap")
    home.create()
    return home


def test_flags_outrank_the_dags_file_which_outranks_the_users(home, tmp_path):
    home.settings.write_text("max_refunds = 1\nworkers = 3\nexclusion_seconds = 5")
    (tmp_path / "dagwarden.toml").write_bytes(b"\xef\xbb\xbfmax_refunds = 2\r\nworkers = 4\r\n")

    settings = load_settings(home, tmp_path / "a.dag", {"max_refunds": 0, "workers": None})

    assert (settings.max_refunds, settings.workers, settings.exclusion_seconds) == (0, 4, 5)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("\nworkers = 0", "toml:2: workers cannot be 0. Give 1 to 64."),
        ('workers = "2"', "toml:1: workers has a bad value. It should be a valid integer."),
        ("rule = peers", "not valid TOML"),
        ('rule = "best"', "'peers' or 'threshold'"),
        ('pool_attribute = "a b"', "Name a machine attribute"),
        ("format = 2", "Upgrade dagwarden"),
        ("exclusion_seconds = nan", "exclusion_seconds"),
        ("job_fault_exit_codes = [3]\npool_fault_exit_codes = [3]", "3 is in both"),
        ('redis_url = "http://:secret@h"', "redis_url cannot be this."),
        ('redis_url = "redis://:secret@h"', "chmod 600"),
        ('redis_url = "redis://h?db=x"', "redis_url cannot be this."),
    ],
)
def test_a_bad_setting_is_named_with_its_place_and_remedy(home, text, said):
    home.settings.write_text(text)
    home.settings.chmod(0o644)

    with pytest.raises(SettingsError) as raised:
        load_settings(home)

    assert said in str(raised.value)
    assert "secret" not in str(raised.value)


def test_every_setting_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs/reference/settings.md").read_text()
    assert [name for name in NAMES if f"`{name}`" not in manual] == []


def test_a_registration_comes_back_whole_and_one_from_a_later_version_is_left_alone(home):
    settings = Settings(hooks=("a:b",), hook_options={"n": [1]}, job_fault_exit_codes=(3,))
    saved = Registration(
        key="k", dag=Path("/a \udcff.dag"), settings=settings, environment={}, created=time.time()
    )
    Registry(home).save(saved)
    (later := home.dags / "later.json").write_text('{"format": 2}')

    assert Registry(home).all() == [saved]
    assert later.exists()
