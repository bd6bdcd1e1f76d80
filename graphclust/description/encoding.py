"""Encode an attribute column as numbers, or as sparse indicators of categories or terms."""

import re
from collections.abc import Hashable, Iterator
from decimal import Decimal
from typing import Any, Literal, NamedTuple

import numpy as np
lazy import pandas as pd
lazy from scipy import sparse
lazy from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

from graphclust.core.typing import Array, FloatArray
from graphclust.graph.column_names import is_id_name

_SAMPLE_SIZE = 1000  # values that decide how a column is encoded
_MAX_NUMERIC_CATEGORIES = 8  # integers with so few values are often codes
_MAX_CATEGORY_WORDS = 3  # on average; longer strings are text, even where they repeat
_MAX_ADDRESS_WORDS = 6  # a few records may share the whole of a text this short, such as an address
_MIN_TEXT_DISTINCT_SHARE = 0.2  # short strings that repeat more often are only categories
_CONTENT_WORDS = frozenset({"amount", "bill", "detail", "fire", "interest", "mill", "system"})  # in sklearn's stop list
_CJK = "\u3040-\u30ff\u3400-\u9fff"
# A term has a letter. The extra ranges are the combining marks of Latin and Indic scripts, which \w excludes.
_TERM_PATTERN = r"[^\W\d_][\w\u0300-\u036f\u0900-\u0963\u0981-\u0dff]+"
# These scripts have no spaces, so each overlapping pair of characters is a term.
_CJK_TERM_PATTERN = rf"(?=([{_CJK}]{{2}}|(?<![^\W{_CJK}])[^\W\d_{_CJK}][^\W{_CJK}]+))"
_LIST_TYPES = (list, tuple, set, frozenset, np.ndarray)


class Indicators(NamedTuple):
    """A sparse 0/1 ``matrix`` of shape (n_nodes, n_values), and the ``values`` that its columns stand for."""

    kind: Literal["term", "category", "neighbor"]
    matrix: Any
    values: Array


class Numbers(NamedTuple):
    """``values`` of shape (n_nodes,), with NaN where missing. Times and durations are in seconds."""

    values: FloatArray
    unit: Literal["number", "time", "duration"]


def encode_column(name: Any, column: pd.Series) -> Iterator[Indicators | Numbers]:
    """Yield the encodings that suit a column: none for vectors and numeric identifiers, and two for short text.

    Parameters
    ----------
    name : object
        The column's name. Numbers under a name such as ``zip_code`` are categories.
    column : Series
        One value for each node.

    Yields
    ------
    Indicators or Numbers
    """
    column = column.reset_index(drop=True)
    if isinstance(column.dtype, pd.CategoricalDtype):
        yield _encode_categories(column.astype(object), len(column))
        return
    known = column.dropna()
    sample = known.iloc[:: 1 + len(known) // _SAMPLE_SIZE]
    inferred = pd.api.types.infer_dtype(known.infer_objects())
    if inferred in ("integer", "floating", "mixed-integer-float", "decimal"):
        values = column.to_numpy(float, na_value=np.nan)
        is_whole = bool((known.astype(float) % 1 == 0).all())
        if is_whole and (is_id_name(name) or known.nunique() <= _MAX_NUMERIC_CATEGORIES):
            yield _encode_categories(known.map(int), len(column))
        elif len(known):
            yield Numbers(np.where(np.isfinite(values), values, np.nan), "number")
    elif inferred in ("datetime64", "datetime", "date"):
        times = pd.to_datetime(column, utc=True, errors="coerce") - pd.Timestamp(0, tz="UTC").as_unit("s")
        yield Numbers(times.dt.total_seconds().to_numpy(float, na_value=np.nan), "time")
    elif inferred in ("timedelta64", "timedelta"):
        yield Numbers(pd.to_timedelta(column).dt.total_seconds().to_numpy(float, na_value=np.nan), "duration")
    elif inferred == "string":
        yield from _encode_strings(column, sample)
    elif not is_embedding(sample):
        items = known.explode().dropna()
        yield _encode_categories(items[[isinstance(item, Hashable) for item in items]], len(column))


def is_embedding(column: pd.Series) -> bool:
    """Return whether the first cells of ``column`` hold vectors of floats, as opposed to lists of labels."""
    cells = (cell for cell in column.dropna()[:_SAMPLE_SIZE] if isinstance(cell, _LIST_TYPES))
    return any(isinstance(next(iter(cell), None), float | np.floating | Decimal) for cell in cells)


def _encode_strings(column: pd.Series, sample: pd.Series) -> Iterator[Indicators]:
    has_cjk = any(re.search(f"[{_CJK}]", text) for text in sample)
    n_words = np.mean([len(text.split()) + len(re.findall(f"[{_CJK}]", text)) // 2 for text in sample] or [0])
    is_text = n_words > _MAX_CATEGORY_WORDS
    if not is_text or (n_words <= _MAX_ADDRESS_WORDS and sample.nunique() > len(sample) / 2):
        known = column.dropna()
        yield _encode_categories(known[(known.str.strip() != "") & (known.str.len() <= 80)], len(column))
    if is_text or (n_words >= 1.5 and sample.nunique() > _MIN_TEXT_DISTINCT_SHARE * len(sample)):
        vectorizer = CountVectorizer(binary=True, token_pattern=_CJK_TERM_PATTERN if has_cjk else _TERM_PATTERN)
        try:
            matrix = sparse.csr_array(vectorizer.fit_transform(column.fillna("").tolist()))
        except ValueError:  # no string has a term
            return
        terms = vectorizer.get_feature_names_out()
        is_kept = ~pd.Index(terms).isin(ENGLISH_STOP_WORDS - _CONTENT_WORDS)
        yield Indicators("term", matrix[:, is_kept], terms[is_kept])


def _encode_categories(items: pd.Series, n_nodes: int) -> Indicators:
    """Encode ``items``, which is indexed by node index and may have several entries for a node."""
    items = items.dropna()
    codes, values = pd.factorize(items)
    rows = items.index.to_numpy(np.int64)
    matrix = sparse.csr_array((np.ones(len(codes), bool), (rows, codes)), shape=(n_nodes, len(values)))
    return Indicators("category", matrix.astype(np.int64), pd.Series(values.tolist(), dtype=object).to_numpy())
