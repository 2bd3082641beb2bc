"""Fills a report's template and writes the page. Jinja escapes every value."""

import math
import os
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from codep_cli.detection.report import charts
from codep_cli.detection.report.labels import short
from codep_cli.messages import counted, first_few
from codep_cli.options.declaration import as_flags
from codep_cli.reading.confounds import names_and_inputs
from codep_cli.reading.formats.opening import is_path
from codep_cli.series.table import Omission, SeriesTable
from codep_cli.writing.atomic import replacing

_FILES = ("groups", "positions", "relations", "confounds")


def write_page(template: str, target: str, /, **values: Any) -> None:
    """Macros see `values` too. `decimals` among them sets how the filter `score` rounds."""
    templates = Environment(
        loader=PackageLoader("codep_cli.detection.report", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "counted": counted,
        "short": short,
        "figure": _figure,
        "score": lambda value: _figure(value, values.get("decimals", 3)),
    }
    templates.globals |= {"charts": charts, "zip": zip, **values}
    html = templates.get_template(template).render()
    with replacing(target) as file:
        file.write(html.encode(errors="backslashreplace"))


def source_of(inputs: Any) -> str:
    """What a page's title calls them."""
    paths = [own for own in (inputs if isinstance(inputs, list) else [inputs]) if is_path(own)]
    return first_few([_file_name(path) for path in paths if path not in ("", "-")], 3) or "the data"


def typed_flags(keywords: Mapping[str, Any]) -> list[str]:
    """A query as it could be typed, but for the folders of its files."""

    def spelled(key: str, value: Any) -> Any:
        if isinstance(value, list | tuple) and key != "relations":
            return ",".join(str(spelled(key, own)) for own in value)
        if key not in _FILES:
            return value
        if not is_path(value):
            return "(in memory)"
        is_name = key == "confounds" and not names_and_inputs(value)[1]
        return value if is_name and not PurePath(value).is_absolute() else _file_name(value)

    flags = as_flags({key: spelled(key, value) for key, value in keywords.items()})
    return [" ".join(words) for words in flags]


def omissions_of(table: SeriesTable) -> list[Omission]:
    """A series that was filled and then left out is told of only as left out."""
    omissions, used = [], set(table.names)
    for omission in table.omissions:
        if omission.kind == "filled" and not used.issuperset(omission.names):
            # Its own reason counts the cells of those that went.
            names = [name for name in omission.names if name in used]
            omission = Omission("filled", names, "each with the value before it")
        omissions += [omission] * bool(omission.names)
    return omissions


def _file_name(path: Any) -> str:
    """A report gets passed around, and a folder or a signed address is nobody else's business."""
    path = os.fspath(path)
    return PurePath(path.partition("?")[0] if "://" in path else path).name


def _figure(value: float | None, decimals: int = 3) -> str:
    if value is None or math.isnan(value):
        return "–"
    plain = value == 0 or 1e-3 <= abs(value) < 1e6
    return (f"{value:.{decimals}f}" if plain else f"{value:.2e}").replace("-", "−")
