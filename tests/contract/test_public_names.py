"""The released names keep working. A line of released-names.txt is a name and its parameters; * marks keyword-only."""

import inspect
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import graphclust

PUBLIC_MODULES = (graphclust, graphclust.metrics, graphclust.estimators, graphclust.axioms, graphclust.neo4j)


def test_released_names_accept_their_released_parameters():
    for name, *expected in map(str.split, Path(__file__).with_name("released-names.txt").read_text().splitlines()):
        value = resolve_name(name)
        if expected:
            actual = [parameter for parameter in inspect.signature(value).parameters if parameter != "self"]
            positional = [parameter for parameter in expected if not parameter.startswith("*")]
            assert " ".join(positional) in " ".join(actual), name
            assert {parameter.lstrip("*") for parameter in expected} <= set(actual), name


def test_public_functions_document_parameters_and_example():
    undocumented = []
    for module in PUBLIC_MODULES:
        for function in filter(inspect.isfunction, (getattr(module, name) for name in module.__all__)):
            docstring = inspect.getdoc(function)
            sections = ["Parameters\n---"] * bool(inspect.signature(function).parameters) + ["Examples\n---"]
            expected = [*sections, *inspect.signature(function).parameters]
            undocumented += [(function.__name__, text) for text in expected if text not in docstring]
    assert undocumented == []


def test_help_imports_no_heavy_library():
    script = """
import sys, contextlib, graphclust.cli
with contextlib.suppress(SystemExit):
    graphclust.cli.main(["--help"])
sys.exit(" ".join({"numpy", "numba", "pandas", "scipy", "neo4j", "igraph"} & set(sys.modules)) or 0)
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
