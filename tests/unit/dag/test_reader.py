import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dagwarden.dag.parse import limits, reader
from dagwarden.dag.parse.reader import Reader
from dagwarden.dag.parse.syntax import Dialect
from dagwarden.errors import DagError

OLD, MIDDLE, NEW = Dialect((23, 9), False), Dialect((25, 0), False), Dialect((25, 14), True)
WORDS = (
    b"JOB FINAL SUBDAG EXTERNAL SPLICE INCLUDE SCRIPT PRE POST DEFER DEBUG ALL RETRY UNLESS-EXIT "
    b"VARS APPEND PARENT CHILD ABORT-DAG-ON RETURN PRE_SKIP DONE NOOP DIR ALL_NODES CONFIG "
    b"PRIORITY SAVE_POINT_FILE SUBMIT-DESCRIPTION MAXJOBS CATEGORY a b x.dag . 1 -1 99999999999 "
    b'x="1" { } @=e @e " \' "" \'\' \\ # // \r \xff \xc2\xa0 \x0c'
).split(b" ")
LINES = st.lists(st.sampled_from(WORDS), max_size=6).map(b" ".join)
TEXTS = st.lists(LINES | st.binary(max_size=9), max_size=5).map(b"\n".join)
seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=700,
    suppress_health_check=list(HealthCheck),
)


def read(folder, files, dialect=OLD):
    for name, text in files.items():
        (folder / name).write_bytes(text)
    return Reader(dialect).read(["x.dag"], folder)


@seeded
@given(TEXTS, st.sampled_from([b"", b"JOB a a.sub\n"]), st.sampled_from([OLD, MIDDLE, NEW]))
def test_any_text_is_kept_whole_or_refused_with_its_line(tmp_path, text, start, dialect):
    try:
        workflow = read(tmp_path, {"x.dag": start + text}, dialect)
    except DagError as error:
        line = int(error.place.rpartition(":")[2])
        assert 1 <= line <= (start + text).count(b"\n") + 1
        assert str(error).isprintable()
    else:
        assert b"\n".join(workflow.files[0].lines) == start + text


def test_each_parser_joins_continued_lines_its_own_way(tmp_path):
    files = {"x.dag": b"JOB a \\\n  one\\\n  NOOP\n"}
    assert read(tmp_path, files, OLD).nodes[b"a"].source == b"oneNOOP"
    assert read(tmp_path, files, NEW).nodes[b"a"].noop


def test_all_nodes_skips_final_and_service_nodes_and_splices(tmp_path):
    text = b"JOB a f\nFINAL z f\nSERVICE v f\nSPLICE s y.dag\nRETRY all_nodes 2\n"
    nodes = read(tmp_path, {"x.dag": text, "y.dag": b"JOB b f"}).nodes
    retries = {name: node.retries for name, node in nodes.items()}
    assert retries == {b"a": 2, b"z": 0, b"v": 0, b"s+b": 0}


@pytest.mark.parametrize("link", [b"INCLUDE", b"SPLICE s"])
def test_a_cycle_is_refused_where_it_closes(tmp_path, link):
    files = {"x.dag": b"%s y.dag" % link, "y.dag": b"\n%s ./x.dag" % link}
    with pytest.raises(DagError, match=r"y\.dag:2: .*x\.dag includes or splices itself"):
        read(tmp_path, files)


def test_nesting_past_the_limit_is_refused(tmp_path):
    files = {f"{n}.dag": b"INCLUDE %d.dag" % (n + 1) for n in range(100)}
    with pytest.raises(DagError, match="more than 64 levels"):
        read(tmp_path, files | {"x.dag": b"INCLUDE 0.dag"})


def test_splices_that_multiply_past_the_limit_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_FILES", 2000)
    twice = b"SPLICE a %d.dag\nSPLICE b %d.dag\n"
    files = {f"{n}.dag": twice % (n + 1, n + 1) for n in range(40)}
    with pytest.raises(DagError, match="more than 2,000 included and spliced files"):
        read(tmp_path, files | {"x.dag": b"INCLUDE 0.dag", "40.dag": b"JOB a f"})


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "x.dag").open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    with pytest.raises(DagError, match="more than 2,048 MiB"):
        read(tmp_path, {})


def test_nodes_past_the_limit_are_refused_though_splices_multiply_them(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_NODES", 1000)
    nodes = b"".join(b"JOB n%d f\n" % n for n in range(40))
    splices = b"".join(b"SPLICE s%d y.dag\n" % n for n in range(40))
    with pytest.raises(DagError, match=r"y\.dag:1: The DAG has more than 1,000 nodes"):
        read(tmp_path, {"x.dag": splices, "y.dag": nodes})


@pytest.mark.parametrize(
    ("dialect", "runs"), [(OLD, b"later"), (MIDDLE, b"earlier"), (NEW, b"later")]
)
def test_of_two_descriptions_with_one_name_a_node_gets_dagmans_choice(tmp_path, dialect, runs):
    text = b"SUBMIT-DESCRIPTION d {\nearlier\n}\nJOB a d\nSUBMIT-DESCRIPTION d {\nlater\n}\n"
    assert read(tmp_path, {"x.dag": text}, dialect).nodes[b"a"].description.text.split()[0] == runs


def test_a_retry_line_that_the_copy_would_mend_is_refused_as_dagman_refuses_it(tmp_path):
    files = {"x.dag": b"JOB a f\nRETRY a 2 UNLESS_EXIT 3"}
    assert read(tmp_path, files, NEW).nodes[b"a"].unless_exit == 3
    with pytest.raises(DagError, match=r"x\.dag:2: "):
        read(tmp_path, files, MIDDLE)
