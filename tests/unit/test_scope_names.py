"""A sub-DAG's scope, whose name stands before those of its nodes wherever they are shown."""

import re

import pytest

from dagwarden.dag.layout import Scope


def test_it_has_the_names_that_the_user_gave_it_and_its_parents(tmp_path):
    outer = Scope.of(tmp_path, "").name_for_subdag("fit-v2.1")

    assert Scope.of(tmp_path, outer).name_for_subdag("splice+inner") == "fit-v2.1+splice+inner+"


@pytest.mark.parametrize("node", ["../up", 'a"b', "$(x)", "-flag", "é", "x" * 300])
def test_a_name_that_would_break_a_path_or_a_submit_file_is_replaced(tmp_path, node):
    assert re.fullmatch(r"\w{1,40}-\w{10}\+", Scope.of(tmp_path, "").name_for_subdag(node), re.A)


def test_each_dagman_of_one_node_has_its_own(tmp_path):
    root = Scope.of(tmp_path, "")

    assert len({root.name_for_subdag(*each) for each in (["a"], ["a", 1], ["a.1"])}) == 3


def test_a_sub_dag_that_an_earlier_release_started_keeps_its_folder(tmp_path):
    Scope.of(tmp_path, "a-ca978112ca+").create()

    assert Scope.of(tmp_path, "").name_for_subdag("a") == "a-ca978112ca+"
