"""Assemble the report: one HTML file with its model, scripts and styles inline."""

import base64
import gzip
import json
import os
from functools import cache
from html import escape
from importlib import resources
from string import Template
from typing import Any

from plotly.offline import get_plotlyjs

from graphclust.core.version import __version__
from graphclust.description.neighbors import SharedNeighbors
from graphclust.io.atomic import replace_atomically
from graphclust.partition.result import Result
from graphclust.report.model import ModelBuilder, Titles
from graphclust.report.sections import format_python_call

_MAX_NODES = 1_000_000  # a browser loads this many in a few seconds
_MAX_NOTEBOOK_NODES = 20_000  # a notebook stores a copy of the page for each result that it shows
_MAX_PLAIN_LENGTH = 1_000_000  # a longer model is compressed; a shorter one stays searchable with text tools
_SCRIPTS = ("dom", "model", "map_view", "map_labels", "map", "details", "review", "sections", "main")


def write_report(
    result: Result,
    path: str | os.PathLike[str],
    *,
    command: str | None = None,
    title: str | None = None,
    attributes: Any = None,
    shared_neighbors: SharedNeighbors | None = None,
    titles: Titles | None = None,
) -> None:
    """Write one interactive HTML page that needs no network.

    Parameters
    ----------
    result : Result
    path : str or path-like
        The file, which is replaced atomically.
    command : str, optional
        Shown as the way to reproduce the result. By default, the Python call.
    title : str, optional
        The heading of the page.
    attributes, shared_neighbors
        As for ``Result.describe_clusters``.
    titles : mapping, optional
        The user's titles, by cluster of ``result.labels``, or by ``(level, cluster)``.

    Raises
    ------
    InputError
        If ``attributes`` matches no node.

    Examples
    --------
    >>> import graphclust, tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     write_report(graphclust.mst_clusters([0, 1, 5], 2), f"{directory}/report.html", titles={0: "Low"})
    """
    page = _render_page(ModelBuilder(result, _MAX_NODES, attributes, shared_neighbors, titles), title, command)
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8", errors="replace")


def notebook_html(result: Result) -> str:
    """Return the report in a sandboxed frame, which cannot reach the notebook around it.

    Parameters
    ----------
    result : Result

    Returns
    -------
    str

    Examples
    --------
    >>> import graphclust
    >>> "<iframe" in notebook_html(graphclust.mst_clusters([0, 1, 5], 2))
    True
    """
    page = escape(_render_page(ModelBuilder(result, _MAX_NOTEBOOK_NODES), None, None))
    style = "width:100%;height:820px;border:1px solid #e2e6ec;border-radius:8px"
    frame = f'<iframe title="Report" sandbox="allow-scripts allow-downloads" style="{style}" srcdoc="{page}"></iframe>'
    return f"<pre>{escape(repr(result))}</pre>{frame}"


def _render_page(builder: ModelBuilder, title: str | None, command: str | None) -> str:
    model = json.dumps(builder.build_model(), separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    is_plain = len(model) <= _MAX_PLAIN_LENGTH
    return Template(_read_asset("page.html")).substitute(
        title=escape(title or builder.plural_noun.capitalize()),
        method=escape(builder.result.method),
        version=__version__,
        command=escape(command or format_python_call(builder.result)),
        style=_read_asset("page.css"),
        model_type="application/json" if is_plain else "application/gzip",
        model=model.replace("<", "\\u003c") if is_plain else _compress(model, 3),  # no text can end the element
        plotly=_compress_plotly(),
        script="\n".join(_read_asset(f"{name}.js") for name in _SCRIPTS),
    )


def _compress(text: str, level: int) -> str:
    return base64.b64encode(gzip.compress(text.encode(errors="replace"), level, mtime=0)).decode()


@cache
def _compress_plotly() -> str:
    return _compress(get_plotlyjs(), 6)


def _read_asset(name: str) -> str:
    return resources.files(__package__).joinpath("assets", name).read_text(encoding="utf-8")
