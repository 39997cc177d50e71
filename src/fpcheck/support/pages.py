"""Rendering the HTML templates. Every value is escaped."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from fpcheck import __version__
from fpcheck.support.texts import encodable


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("fpcheck.support"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page: str = encodable(environment.get_template(template).render(version=__version__, **values))
    return page
