"""Judges one of a job's expressions as if some of its attributes had other values.

The expression goes by its text into a nested ad that has those values. Written out as one, that
ad could not see the job's other attributes in a daemon's cache, so it is parsed when it is needed.
"""

from __future__ import annotations

from collections.abc import Mapping

_STRING = r"\x22(?:[^\x22\x5c]|\x5c.)*\x22"
_NO_ATTRIBUTE = r"\b(true|false|undefined|error|is|isnt|MY|TARGET|Dagwarden\w+|\d\w*)\b|\w+\("


def fields(values: Mapping[str, str]) -> str:
    """The text of a nested ad's fields, which have these expressions' values now."""
    parts = ", ".join(f'"{name}=", {value}, ";"' for name, value in values.items())
    return f"strcat({parts})".replace('";", "', '";')


def as_if(attribute: str, *changed: str, follow: bool = False) -> str:
    """Each of `changed` is the text of fields. With `follow`, the attributes that the expression
    names see them too."""
    text = f"unparse({attribute})"
    parts = ['"["', *[_definitions(text)] * follow, *changed, '"_v=("', text, '")]._v"']
    # MY would be the nested ad.
    return rf'eval(replaceAll("{_STRING}(*SKIP)(*F)|\bMY[.]", strcat({", ".join(parts)}), "", "i"))'


def _definitions(text: str) -> str:
    names = f'replaceAll("{_STRING}|{_NO_ATTRIBUTE}", {text}, " ", "i")'
    each = r"size(unparse(\1))>0?strcat(\"\1=\",unparse(\1),\";\"):\"\","
    listed = rf'replaceAll("\W*(\w+)\W*", strcat({names}, " _"), "{each}")'
    return rf'eval(strcat("strcat(", {listed}, "\"\")"))'
