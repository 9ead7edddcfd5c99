"""The helper through which the home folder's files are read and written."""

import os
from pathlib import Path

import msgspec
import pytest

from dagwarden.errors import StateError
from dagwarden.state.stored import Journal, Stored


class Note(msgspec.Struct):
    file: Path | None = None
    seen: dict[int, str] = {}


def test_a_record_comes_back_whole_and_only_its_owner_can_read_it(tmp_path):
    stored, note = Stored(tmp_path / "note", Note), Note(Path(os.fsdecode(b"/\xff")), {1: "é"})
    assert stored.load() is None

    stored.save(note)

    assert stored.load() == note
    assert stored.path.stat().st_mode & 0o777 == 0o600


def test_an_earlier_format_is_migrated_once(tmp_path):
    (path := tmp_path / "note").write_text('{"format": 1, "file": "a"}')
    stored = Stored(path, Note, migrations=(lambda old: {"file": f"/{old['file']}/b"},))

    with stored.changing() as note:
        note.seen[2] = "x"

    assert stored.load() == Note(Path("/a/b"), {2: "x"})


@pytest.mark.parametrize(
    ("text", "remedy"),
    [('{"format": 2}', "Upgrade"), *((bad, "Remove") for bad in ("", "[]", '{"seen": 1}'))],
)
def test_a_file_that_cannot_be_read_is_named_and_left_as_it_is(tmp_path, text, remedy):
    (path := tmp_path / "note").write_text(text)

    with pytest.raises(StateError, match=f"^{path}: .*{remedy}"), Stored(path, Note).changing():
        pass

    assert Stored(path, Note).load_if_sound() is None
    assert path.read_text() == text


def test_a_line_that_was_cut_short_spoils_no_other(tmp_path):
    journal, notes = Journal(tmp_path / "notes", Note), [Note(seen={n: ""}) for n in range(3)]
    journal.append(notes[:2])
    os.truncate(journal.path, journal.path.stat().st_size - 3)

    journal.append(notes[2:])

    assert journal.load() == [notes[0], notes[2]]
