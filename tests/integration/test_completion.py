"""What a tab offers, in a real bash with the line that the manual gives."""

import re
import shlex
import subprocess
from pathlib import Path

from tests.support.access_point import DAGWARDEN
from tests.support.sketch import black_hole

MANUAL = Path(__file__).parents[2] / "docs/how-to/install.md"
FILES = "<files>"
# compopt works only at a real prompt. `-o default` has bash offer files.
TAB = f"""
compopt() {{ COMPREPLY=('{FILES}'); }}
tab() {{
    COMP_WORDS=(dagwarden "$@") COMP_CWORD=$# COMPREPLY=()
    _dagwarden_completion dagwarden
    echo "${{COMPREPLY[*]}}"
}}
"""


def offered(env, lines):
    """What bash offers at the end of each command line."""
    set_up = re.search(r'(?m)^eval ".*bash_source.*?"', MANUAL.read_text())[0]
    tabs = "\n".join(f"tab {shlex.join(line.split(' '))}" for line in lines)
    env = env | {"PATH": f"{DAGWARDEN.parent}:{env['PATH']}"}
    done = subprocess.run(
        ["bash", "-c", f"{set_up}{TAB}{tabs}"], env=env, capture_output=True, text=True, check=True
    )
    assert not done.stderr
    return dict(zip(lines, done.stdout.splitlines(), strict=True))


def test_dags_and_their_pools_are_offered(exhibit):
    black_hole(exhibit)
    other = exhibit.add_dag(13, "two words.dag")
    for pool in ("Far", "$(date)", "F *"):
        other.succeed(pool)
    expected = {
        "status ": "/data/work.dag 12 13",
        "explain 12 ": "Good Hole Mixed",
        "exclude 13 ": "Far",
        "exclude --all ": "Far Good Hole Mixed",
        "exclude new.dag H": "Hole",
        "exclude ne": FILES,
        "submit ": FILES,
        "submit --exclude F": "Far",
    }

    assert offered(exhibit.env, list(expected)) == expected


def test_a_tab_is_silent_where_no_service_ever_ran(exhibit, tmp_path):
    env = exhibit.env | {"DAGWARDEN_HOME": str(tmp_path / "absent")}

    assert offered(env, ["explain 1 ", "status "]) == {"explain 1 ": "", "status ": FILES}
    assert not (tmp_path / "absent").exists()
