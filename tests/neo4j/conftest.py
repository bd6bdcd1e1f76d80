import pytest

import graphclust
from graphclust.neo4j import transactions
from tests.support.sample_graph import PEOPLE, create_sample_graph


def pytest_configure(config):
    config.addinivalue_line("markers", "clears_query_cache: restarts the shared server or changes its schema")


def pytest_collection_modifyitems(items):
    """Run the tests that clear the server's query cache last, since any later test would plan its statements again."""
    items.sort(key=lambda item: bool(item.get_closest_marker("clears_query_cache")))


@pytest.fixture
def db(driver):
    return graphclust.neo4j.connect(driver, database="neo4j")


@pytest.fixture
def cypher(driver):
    """Run a statement as the user would, beside graphclust."""
    return lambda text, **parameters: [tuple(row) for row in driver.execute_query(text, parameters).records]


@pytest.fixture
def graph(db, cypher):
    create_sample_graph(cypher)
    return db.read(**PEOPLE)


@pytest.fixture
def in_batches(monkeypatch):
    """Write even a small result in many transactions."""
    monkeypatch.setattr(transactions, "MAX_TRANSACTION_SIZE", 0)
    monkeypatch.setattr(transactions, "BATCH_SIZE", 5)
