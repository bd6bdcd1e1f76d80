import inspect

import pytest

import graphclust
from graphclust.registry import METHODS, get_method


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_method_declares_the_exported_function_and_its_keywords(method):
    assert method.function is getattr(graphclust, method.function_name)
    assert {option.name for option in method.options} <= set(inspect.signature(method.function).parameters)


def test_get_method_with_unknown_name_suggests_closest():
    with pytest.raises(graphclust.InputError, match="Did you mean 'forest'"):
        get_method("Forrest")


def test_validate_options_with_unknown_name_suggests_closest():
    with pytest.raises(graphclust.InputError, match="Did you mean 'n_clusters'"):
        get_method("mst").validate_options({"nclusters": 2})
