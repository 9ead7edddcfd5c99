import os
import struct
import subprocess
import time
import tomllib
from pathlib import Path

import pytest

from dagwarden.config import NAMES, Settings, Site, choose, load_settings
from dagwarden.errors import SettingsError
from dagwarden.state.home import Home
from dagwarden.state.registration import Registration, WorkflowKind
from dagwarden.state.registry import Registry
from tests.support.access_point import DAGWARDEN

CHECKOUT = Path(__file__).parents[2]
PICKS = 'hooks = ["a:b"]\nhook_options.n = 1\nnotify = "a@example.org"\nmax_refunds = 2\n'
ANOTHER = 54321  # a user and a group
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="Only root can give a file away.")


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path / "home", "ap")
    home.create()
    return home


@pytest.fixture
def beside(tmp_path):
    (tmp_path / "work").mkdir(0o755)
    (path := tmp_path / "work/dagwarden.toml").write_text(PICKS)
    path.chmod(0o644)
    return path


def test_flags_outrank_the_dags_file_which_outranks_the_users(home, beside):
    home.settings.write_text("max_refunds = 1\npark_seconds = 30\nexclusion_seconds = 5")
    beside.write_bytes(b"\xef\xbb\xbfmax_refunds = 2\r\npark_seconds = 40\r\n")

    got = load_settings(home.settings, beside, {"max_refunds": 0, "park_seconds": None})

    assert (got.max_refunds, got.park_seconds, got.exclusion_seconds) == (0, 40, 5)


def test_a_file_beside_the_work_never_sets_up_the_service(home, beside):
    home.settings.write_text("workers = 3")
    lines = ['redis_url = "redis://:secret@h"', "workers = 4", "port = 80", "page = false"]
    lines += ["schedd_seconds = 1", "keep_days = 0.001", "idle_seconds = 0"]
    beside.write_text("\n".join(lines))

    choice = choose(home.settings, Site(), beside)

    assert choice.settings == Settings(workers=3)
    assert choice.files == [home.settings, beside]
    assert [each.place for each in choice.warnings] == [f"{beside}:{n}" for n in range(1, 8)]
    assert {each.remedy for each in choice.warnings} == {f"Set it in {home.settings}."}


def test_work_in_the_home_folder_reads_that_file_once(home):
    home.settings.write_text("workers = 3")
    choice = choose(home.settings, Site(), home.root / "a.dag")
    assert (choice.files, choice.warnings) == ([home.settings], [])


def linked(path, folder_mode=0o755):
    """Moves the file to another folder, and leaves a link."""
    (folder := path.parent / "elsewhere").mkdir()
    folder.chmod(folder_mode)
    path.rename(folder / path.name)
    path.symlink_to(f"elsewhere/{path.name}")
    return path


def shared_with_group(path):
    os.chown(path, -1, ANOTHER)
    path.chmod(0o775)


def shared_by_acl(path):
    """What `setfacl -m u:54321:rw` stores."""
    entries = [(1, 6, -1), (2, 6, ANOTHER), (4, 4, -1), (16, 6, -1), (32, 4, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries)
    os.setxattr(path, "system.posix_acl_access", acl)


@pytest.mark.parametrize(
    "expose",
    [
        lambda path: path.chmod(0o646),
        lambda path: path.parent.chmod(0o777),
        lambda path: linked(path).chmod(0o646),
        lambda path: linked(path, 0o777),
        lambda path: linked(path).parent.chmod(0o777),
        shared_by_acl,
        pytest.param(lambda path: os.chown(path, ANOTHER, -1), marks=as_root),
        pytest.param(lambda path: os.chown(path.parent, ANOTHER, -1), marks=as_root),
        pytest.param(lambda path: os.lchown(linked(path), ANOTHER, -1), marks=as_root),
        pytest.param(shared_with_group, marks=as_root),
        pytest.param(lambda path: shared_with_group(path.parent), marks=as_root),
    ],
)
def test_a_file_that_another_can_change_picks_no_hook_or_receiver(home, beside, expose):
    home.settings.write_text('notify = "me@example.org"')
    expose(beside)

    choice = choose(home.settings, Site(), beside)

    assert choice.settings == Settings(notify=("me@example.org",), max_refunds=2)
    assert [each.place for each in choice.warnings] == [f"{beside}:{n}" for n in (1, 2, 3)]
    assert all(str(home.settings) in each.remedy for each in choice.warnings)


@pytest.mark.parametrize(
    "change",
    [
        linked,
        lambda path: path.parent.chmod(0o1777),
        # Root's group is as private as that of a user with umask 002.
        pytest.param(lambda path: (path.chmod(0o664), path.parent.chmod(0o775)), marks=as_root),
    ],
)
def test_a_file_that_only_its_user_can_change_does(home, beside, change):
    change(beside)
    choice = choose(home.settings, Site(), beside)
    assert (choice.settings.hooks, choice.warnings) == (("a:b",), [])


def test_a_home_file_that_others_can_write_does_not_set_up_the_service_either(home, caplog):
    home.settings.write_text("keep_days = 0.001")
    home.settings.chmod(0o666)

    assert load_settings(home.settings) == Settings()
    assert f"toml:1: keep_days is ignored, since others can write {home.settings}" in caplog.text


@pytest.mark.timeout(10)
@pytest.mark.parametrize(
    "make",
    [
        lambda path: path.symlink_to("/dev/zero"),
        os.mkfifo,
        os.mkdir,
        lambda path: (path.touch(), os.truncate(path, 2**40)),
    ],
)
def test_what_is_no_settings_file_is_refused_at_once(home, make):
    make(home.settings)
    with pytest.raises(SettingsError, match=r"toml: This is not a regular file of up to 256 KiB"):
        load_settings(home.settings)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("\nworkers = 0", "toml:2: workers cannot be 0. Give 1 to 64."),
        ('workers = "2"', "toml:1: workers has a bad value. It should be a valid integer."),
        ("rule = peers", "not valid TOML"),
        ('rule = "best"', "'peers' or 'threshold'"),
        ('pool_attribute = "a b"', "Name a machine attribute"),
        ('trait_attributes = ["a,b"]', "toml:1: trait_attributes cannot be ['a,b']. Name up to 16"),
        ("format = 2", "Upgrade dagwarden"),
        ("exclusion_seconds = nan", "exclusion_seconds"),
        ("job_fault_exit_codes = [3]\npool_fault_exit_codes = [3]", "3 is in both"),
        ('redis_url = "http://:secret@h"', "redis_url cannot be this."),
        ('redis_url = "redis://:secret@h"', "chmod 600"),
        ('redis_url = "redis://h?db=x"', "redis_url cannot be this."),
        ("workers = " + "9" * 5000, "not valid TOML"),
        ("hooks = " + "[" * 50_000, "nested too deeply"),
        (
            "hook_options.a = " + ("{" + "a." * 30 + "a = ") * 99 + "1" + "}" * 99,
            "toml:1: hook_options is nested",
        ),
        ("hook_options" + ".a" * 5000 + " = 1", "nested too deeply"),
        ("[hook_options" + ' . "\\""' * 5000 + "]", "nested too deeply"),
    ],
    ids=lambda text: text[:40],
)
def test_a_bad_setting_is_named_with_its_place_and_remedy(home, text, said):
    home.settings.write_text(text)
    home.settings.chmod(0o644)

    with pytest.raises(SettingsError) as raised:
        load_settings(home.settings)

    assert said in str(raised.value)
    assert "secret" not in str(raised.value)


def test_every_setting_is_in_the_manual():
    manual = (CHECKOUT / "docs/reference/settings.md").read_text()
    assert [name for name in NAMES if f"`{name}`" not in manual] == []


def test_the_version_is_that_of_the_project():
    version = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["version"]
    assert subprocess.check_output([DAGWARDEN, "--version"], text=True).split()[-1] == version


def test_a_registration_comes_back_whole_and_one_from_a_later_version_is_left_alone(home):
    settings = Settings(hooks=("a:b",), hook_options={"n": [1]}, job_fault_exit_codes=(3,))
    saved = Registration(
        key="k",
        kind=WorkflowKind.WATCHED_DAG,
        dag=Path("/a \udcff.dag"),
        settings=settings,
        environment={},
        created=time.time(),
    )
    Registry(home).save(saved)
    (later := home.dags / "later.json").write_text('{"format": 3}')

    assert Registry(home).all() == [saved]
    assert later.exists()
