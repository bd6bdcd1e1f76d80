"""The demo's graph: the API reference of the installed scikit-learn (BSD 3-Clause, the scikit-learn developers)."""

import inspect
import re

import pandas as pd
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.utils.discovery import all_estimators, all_functions

from graphclust.graph.column_names import split_words

_EXCLUDED_MODULES = ("base", "datasets", "externals", "utils")  # infrastructure, which every example mentions
_SECTION_HEADING = re.compile(r"^([A-Z][\w ]+)\n-{3,}$", re.MULTILINE)
_MARKUP = re.compile(
    r"(?s)[Rr]ead more in the\s+:ref:`.*?`\.?|\[\w+\]_|={3,}|\.\. \w+::.*?(?:\n\n(?=\S)|\Z)|:\w+:|<\w+>|[`~*]"
)
_FIRST_SENTENCE = re.compile(r"^(.*?(?:\.(?= [A-Z])|$))")
_EMBEDDING_SIZE = 64


def load_api_graph() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the nodes and the edges of the graph of scikit-learn's public estimators and functions.

    Returns
    -------
    nodes : DataFrame
        ``name``, ``module``, ``summary`` (the docstring's first sentence) and ``embedding`` (of the name and the
        docstring's introduction, by latent semantic analysis).
    edges : DataFrame
        ``source`` and ``target``, for each name in the "See Also" section of a docstring.
    """
    records, references = {}, {}
    for name, value in sorted([*all_estimators(), *all_functions()], key=lambda item: item[0]):
        package, module = f"{value.__module__}.".split(".")[:2]
        if package == "sklearn" and not module.startswith(("_", *_EXCLUDED_MODULES)) and value.__doc__:
            introduction, *parts = _SECTION_HEADING.split(inspect.cleandoc(value.__doc__))
            records[name] = {"name": name, "module": module, "text": " ".join(_MARKUP.sub("", introduction).split())}
            see_also = dict(zip(parts[0::2], parts[1::2], strict=True)).get("See Also", "")
            references[name] = re.findall(r"(?m)^(?:\w+\.)*(\w+)", see_also)
    nodes = pd.DataFrame(records.values())
    texts = nodes.pop("text")
    nodes["summary"] = texts.str.extract(_FIRST_SENTENCE)[0]
    documents = nodes["name"].map(lambda name: " ".join(split_words(name))) + " " + nodes["summary"] + " " + texts
    term_weights = TfidfVectorizer(stop_words="english", sublinear_tf=True, min_df=2).fit_transform(documents)
    nodes["embedding"] = list(
        TruncatedSVD(_EMBEDDING_SIZE, algorithm="arpack", random_state=0).fit_transform(term_weights)
    )
    edges = [
        (name, other) for name, others in references.items() for other in others if other in records.keys() - {name}
    ]
    return nodes, pd.DataFrame(edges, columns=["source", "target"])
