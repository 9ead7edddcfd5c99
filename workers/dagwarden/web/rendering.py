"""The templates and static files, read once, since an upgrade may replace them as we run."""

from __future__ import annotations

from hashlib import blake2s
from pathlib import Path

from jinja2 import DictLoader, Environment, StrictUndefined
from markupsafe import Markup

from dagwarden.report.grounds import blames
from dagwarden.status import notes, units, words
from dagwarden.status.answers import answers
from dagwarden.web import timeline

_HERE = Path(__file__).parent
STATIC = {file.name: file.read_bytes() for file in _HERE.glob("static/*")}


def element_id(*parts: object) -> str:
    """The same in every update, whatever characters the parts hold."""
    return blake2s(ascii(parts).encode(), digest_size=6).hexdigest()


def _shown(value: object) -> object:
    """Jinja2 then escapes it. Markup is a macro's output, whose own values came through here."""
    return value if isinstance(value, Markup) else units.plain(value)


TEMPLATES = Environment(
    loader=DictLoader({file.name: file.read_text("utf-8") for file in _HERE.glob("templates/*")}),
    autoescape=True,
    finalize=_shown,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals.update(
    answers=answers, words=words, notes=notes, units=units, element_id=element_id
)
TEMPLATES.globals.update(WIDTH=timeline.WIDTH, HEIGHT=timeline.HEIGHT, blames=blames)
TEMPLATES.filters["number"] = "{:,}".format
