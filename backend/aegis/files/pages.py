"""Web pages that need no other file and run no script."""

import base64
from collections.abc import Mapping

from jinja2 import Environment, PackageLoader, StrictUndefined

_TEMPLATES = Environment(loader=PackageLoader("aegis", "."), autoescape=True, undefined=StrictUndefined)


def fill_template(name: str, values: Mapping[str, object], /, **further: object) -> str:
    """`name` is the template's path in the package. Every value is escaped."""
    return _TEMPLATES.get_template(name).render(values, **further)


def data_url(picture: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
