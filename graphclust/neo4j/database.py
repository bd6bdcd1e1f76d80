"""The Python interface of the adapter."""

import dataclasses
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Self, Unpack

lazy import neo4j
lazy import pandas as pd

from graphclust.core.errors import InputError
from graphclust.graph.conversion import Data, DataOptions
from graphclust.graph.edge_weights import WeightDomain
from graphclust.neo4j import job
from graphclust.neo4j.client.cypher import validate_identifier
from graphclust.neo4j.client.store import Store, Transaction
from graphclust.neo4j.reading import properties, reader
from graphclust.neo4j.reading.captions import read_captions
from graphclust.neo4j.reading.identity import DataOrigin
from graphclust.neo4j.reading.selection import NO_LIMITS, JobLimits, build_selection
from graphclust.neo4j.runs import node_lookup, writer
from graphclust.neo4j.runs.stored_run import StoredRun, read_stored_run
from graphclust.neo4j.runs.write_plan import WriteOptions, validate_attribute_names
from graphclust.neo4j.schema import run_record
from graphclust.partition.result import Result
lazy from graphclust.metrics import evaluate
lazy from graphclust.metrics.options import EVALUATION_OPTIONS
lazy from graphclust.neo4j.client.bolt import BoltStore, open_driver
lazy from graphclust.neo4j.loading.loader import load_data
lazy from graphclust.neo4j.runs.assignment import assign_nodes
lazy from graphclust.neo4j.runs.descriptions import DESCRIPTION_COLUMNS, describe_run

DEFAULT_URI = "bolt://localhost:7687"


def connect(uri: str | neo4j.Driver | None = None, auth: Any = None, database: str | None = None) -> Database:
    """Open a database.

    Parameters
    ----------
    uri : str or neo4j.Driver, optional
        The server's address, or a driver of yours, which stays open afterwards. The default is ``NEO4J_URI``, or else
        bolt://localhost:7687.
    auth : tuple or neo4j.Auth, optional
        The user name and password. ``NEO4J_USERNAME`` and ``NEO4J_PASSWORD`` are the default for the default address.
    database : str, optional
        The default is ``NEO4J_DATABASE`` for the default address, or else the user's home database.

    Returns
    -------
    Database

    Raises
    ------
    InputError
        If ``uri`` or ``auth`` is invalid.
    DatabaseError
        If the server is unreachable, refuses the credentials, or has no such database.

    Examples
    --------
    >>> with connect("bolt://localhost:7687", auth=("neo4j", "password")) as db:  # doctest: +SKIP
    ...     db.cluster(label="Person", relationship="KNOWS", key="id", name="community")
    """
    if isinstance(uri, neo4j.Driver):
        if auth is not None:
            raise InputError("A driver has its own credentials. Omit auth, or pass an address as uri.")
        db = Database(store := BoltStore(uri, database))
    elif uri is None or isinstance(uri, str):
        default_uri = os.environ.get("NEO4J_URI") or DEFAULT_URI
        if (uri := uri or default_uri) == default_uri:
            database = database or os.environ.get("NEO4J_DATABASE") or None
            if auth is None and "NEO4J_PASSWORD" in os.environ:
                auth = os.environ.get("NEO4J_USERNAME") or "neo4j", os.environ["NEO4J_PASSWORD"]
        driver = open_driver(uri, auth)
        db = Database(store := BoltStore(driver, database, f"Neo4j at {uri}"), on_close=driver.close)
    else:
        raise InputError(f"uri must be an address or a synchronous neo4j.Driver, not {type(uri).__name__}.")
    try:
        store.verify_connection()
    except BaseException:
        db.close()
        raise
    return db


class Database:
    """One database, as ``connect`` returns it. Use it in a ``with`` block, or call ``close``.

    Parameters
    ----------
    store : Store
        Runs the statements.
    limits : JobLimits, optional
        The maximum size of a selection.
    on_close : callable, optional
        Releases the connection.

    Examples
    --------
    >>> with connect() as db:  # doctest: +SKIP
    ...     graph = db.read(label="Person", relationship="KNOWS", key="id")
    ...     db.write(graphclust.forest_clusters(graph), name="community")
    """

    def __init__(self, store: Store, limits: JobLimits = NO_LIMITS, on_close: Callable[[], None] | None = None) -> None:
        self.store = store
        self._limits = limits
        self._on_close = on_close
        self._origins = node_lookup.OriginCache()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection, unless it is a driver of yours."""
        if self._on_close:
            self._on_close()

    def load(
        self,
        data: Any,
        label: str,
        relationship: str | None = "NEAR",
        *,
        key: str = "id",
        vector: str = "vector",
        weight: str | None = None,
        properties: Any = None,
        **options: Unpack[DataOptions],
    ) -> dict[str, Any]:
        """Store a graph, a table of edges or points. A graph is added to the nodes that already have its keys.

        Parameters
        ----------
        data : graph, edge table, matrix or points
            A graph is copied with its node and edge attributes. Points get relationships to their nearest neighbors,
            with the properties ``distance`` and ``similarity``.
        label : str
            The label of the nodes.
        relationship : str or None, default="NEAR"
            The type of the relationships. None stores only nodes.
        key : str, default="id"
            The property for the node keys. A node attribute of this name takes their place.
        vector : str, default="vector"
            The property for the coordinates of a point.
        weight : str, optional
            The property for the entries of a matrix. The default is "distance" or "similarity".
        properties : data frame or mapping, optional
            Further node properties.
        **options
            How to read ``data``, as for every method.

        Returns
        -------
        dict
            The numbers of created ``nodes`` and ``relationships``, of ``existing_nodes`` and
            ``existing_relationships``, the names of the properties, and the ``selection`` that reads the data.

        Raises
        ------
        InputError
            If a key is not unique, or Neo4j has no type for a value.
        DatabaseError
            If a stored node has a different value, or the data adds nothing. Nothing is written.
        """
        loaded = load_data(
            self.store,
            data,
            label,
            relationship,
            key=key,
            vector=vector,
            weight=weight,
            properties=properties,
            **options,
        )
        self._origins.add_origin(loaded.forms[0].keys, loaded.forms, loaded.origin, loaded.weight_names)
        return loaded.summary

    def read(
        self,
        label: str | Sequence[str] | None = None,
        relationship: Any = None,
        *,
        domain: WeightDomain = "positive",
        **options: Any,
    ) -> Data:
        """Read a graph or points, which every method accepts, and whose result ``write`` can store.

        Parameters
        ----------
        label : str or sequence of str, optional
            Select the nodes that have any of these labels.
        relationship : str, sequence of str or mapping, optional
            Select the relationships of these types. A mapping gives each type a weight.
        domain : {"positive", "signed", "scores"}, default="positive"
            The similarities to accept: "signed" for threshold and spanning-tree cuts of negative ones, and "scores"
            for ``resolve_entities``.
        **options
            The rest of the selection, as docs/selections.md lists it: ``similarity``, ``distance``, ``weighted``,
            ``combine``, ``through``, ``vector``, ``properties``, ``point``, ``metric``, ``query``,
            ``query_parameters``, ``key`` and ``skip_incomplete``.

        Returns
        -------
        Graph or Points
            A graph has node features if the selection names both relationships and node values.

        Raises
        ------
        InputError
            If a name is unknown, the selection is empty, or a value is missing or invalid.
        """
        selection = build_selection({"label": label, "relationship": relationship, **options})
        data = reader.read_selection(self.store, selection, self._limits, domain)
        self._origins.add_origin(data.keys, [data], data.keys.origin)
        return data

    def read_properties(self, names: str | Sequence[str], /, **options: Any) -> pd.DataFrame:
        """Read node properties of any type.

        Parameters
        ----------
        names : str or sequence of str
            The properties.
        **options
            The selection, as for ``read``.

        Returns
        -------
        DataFrame
            Indexed by key. It may have missing values.
        """
        names = build_selection({"properties": names}).properties
        selection = build_selection(options)
        if selection.is_only_nodes and not selection.query:
            selection = dataclasses.replace(selection, properties=names)  # the selection of a job on these properties
        keys, table = reader.read_table(self.store, selection, names, self._limits, native=True)
        self._origins.add_origin(keys, [], keys.origin)
        return table

    def write(
        self,
        result: Result,
        name: str,
        *,
        replace: bool = False,
        relationships: bool | None = None,
        describe: bool | None = None,
        attributes: str | Sequence[str] | None = None,
        **options: Any,
    ) -> Result:
        """Store a result as a run, in place of an earlier run of that name.

        Parameters
        ----------
        result : Result
            The result of any method.
        name : str
            The name of the run, and of the property that holds each node's cluster.
        replace : bool, default=False
            Whether to replace a run that was made from another selection.
        relationships : bool, optional
            Whether to attach ``CO_CLUSTERED`` and ``TYPICAL_MEMBER`` relationships to your nodes. The default is the
            choice of the earlier run, or else False.
        describe : bool, optional
            Whether to store a generated title on each cluster node. The default is the choice of the earlier run.
        attributes : str or sequence of str, optional
            The properties from which to generate titles. It implies ``describe=True``.
        **options
            The selection of the result's nodes, such as ``label`` and ``key``. It is needed only if the data did not
            come from this connection's ``read`` or ``load``.

        Returns
        -------
        Result
            With the stored labels, which clusters that persist keep. ``details["run"]`` is the run's summary.

        Raises
        ------
        InputError
            If the result's nodes cannot be identified.
        DatabaseError
            If the write would overwrite your values or another selection, or the server refuses it.
        """
        if not isinstance(result, Result):
            raise InputError(f"result must be the result of a graphclust method, not {type(result).__name__}.")
        write_options = WriteOptions(name, replace, relationships, describe=describe, attributes=attributes)
        origin = result.keys.origin
        if options:
            origin = node_lookup.find_origin_by_key(self.store, result, build_selection(options))
        elif not isinstance(origin, DataOrigin):
            origin = self._origins.find_origin(result)
        result = dataclasses.replace(result, keys=dataclasses.replace(result.keys, origin=origin))
        return _attach_summary(job.write_result(self.store, writer.WriteRequest(result, write_options)))

    def cluster(self, method: str = "forest", **options: Any) -> Result:
        """Read, cluster and, given a ``name``, write.

        Parameters
        ----------
        method : str, default="forest"
            The name of the method, as on the command line.
        **options
            The options of ``read``, of the method and of ``write``. One that is a column, such as ``categories``,
            names a property, and one that lists pairs names relationship types. A rerun of the method "forest" updates
            the stored result, unless ``incremental=False``.

        Returns
        -------
        Result
            ``details["run"]`` is the job's summary.

        Raises
        ------
        InputError
            If an option or the data is invalid.
        DatabaseError
            As for ``write``. If the clustering had finished, the error's attribute ``result`` holds its result.
        """
        mode = "stats" if options.get("name") is None else "write"
        return _attach_summary(job.run_job(self.store, method, mode, options, self._limits))

    def dry_run(self, method: str = "forest", **options: Any) -> dict[str, Any]:
        """Check all that ``cluster`` would, without clustering or writing.

        Parameters
        ----------
        method : str, default="forest"
            As for ``cluster``.
        **options
            As for ``cluster``, with a ``name``.

        Returns
        -------
        dict
            ``counts``, ``memory_bytes``, the ``properties`` and ``most_relationships`` that would be written, the run
            that it ``replaces``, and whether the write is certain to be attempted in ``one_transaction``.
        """
        return job.run_job(self.store, method, "dry-run", options, self._limits).summary

    def evaluate(
        self, clusters: str, truth: str | None = None, *, external: bool = False, **options: Any
    ) -> dict[str, Any]:
        """Score the clusters in a property, as ``graphclust.metrics.evaluate`` does.

        Parameters
        ----------
        clusters : str
            The property that holds each node's cluster.
        truth : str, optional
            The property that holds its true class. With it, the data is scored only if ``options`` name any.
        external : bool, default=False
            Whether to skip the internal scores, and so the reading of the data.
        **options
            The options of ``read`` and of ``graphclust.metrics.evaluate``.

        Returns
        -------
        dict
        """
        scoring = {option.name: options.pop(option.name) for option in EVALUATION_OPTIONS if option.name in options}
        selection = build_selection(options)
        names = [validate_identifier("clusters", clusters)]
        names += [] if truth is None else [validate_identifier("truth", truth)]
        keys, pairs = reader.read_nodes(self.store, selection, self._limits)
        has_data = not external and (truth is None or pairs is not None or not selection.is_only_nodes)
        data = reader.read_data(self.store, keys, pairs, self._limits) if has_data else None
        table = properties.read_property_table(self.store, keys if data is None else data.keys, names)
        scoring.setdefault("skip_missing", selection.skip_incomplete)
        return evaluate(data, *(table[name] for name in names), **scoring)

    def captions(self, result: Result, name: str | None = None) -> list[str] | None:
        """Read a text for each node of a result from this database.

        Parameters
        ----------
        result : Result
            A result whose data came from ``read``.
        name : str, optional
            The property. If the nodes have no key, the default is one such as a name or a title.

        Returns
        -------
        list of str or None
        """
        return read_captions(self.store, result.keys, name)

    def runs(self) -> list[dict[str, Any]]:
        """List the stored runs.

        Returns
        -------
        list of dict
            Each run's name, status, method, parameters, selection, counts, changes and times.
        """
        return [run.summary for run in run_record.read_runs(self.store)]

    def show(self, name: str) -> StoredRun:
        """Read a run back.

        Parameters
        ----------
        name : str
            The run.

        Returns
        -------
        StoredRun
            Its ``result``, and queries such as ``clusters``, ``members`` and ``doubtful``.

        Raises
        ------
        InputError
            If there is no such run.
        DatabaseError
            If the run is incomplete.
        """
        return read_stored_run(self.store, name)

    def describe(
        self,
        name: str,
        attributes: str | Sequence[str] | None = None,
        *,
        title_function: Callable[[dict[str, Any]], str | None] | None = None,
    ) -> pd.DataFrame:
        """Describe the clusters of a run at every level, and store their titles on the cluster nodes.

        A title that you have set stays. Reruns then generate titles for the clusters that are new or changed.

        Parameters
        ----------
        name : str
            The run.
        attributes : str or sequence of str, optional
            The properties to describe by. The default is those of the last description, or else all of yours.
        title_function : callable, optional
            Takes a row of the table as a dict, and returns a title, or None to keep the generated one.

        Returns
        -------
        DataFrame
            ``level`` and the columns of ``Result.summarize_clusters``.
        """
        names = validate_attribute_names(attributes)
        return pd.DataFrame(describe_run(self.show(name), names, title_function), columns=DESCRIPTION_COLUMNS)

    def assign(self, name: str, *, assign_all: bool = False) -> dict[str, Any]:
        """Label the nodes that have joined a run's selection, each with a confidence, without clustering again.

        Parameters
        ----------
        name : str
            The run.
        assign_all : bool, default=False
            Whether to also label the points that fit no cluster.

        Returns
        -------
        dict
            The run's summary, with the counts ``assigned`` and ``unassigned``. An unassigned node gets no value.

        Raises
        ------
        InputError
            If the run's method cannot assign, or its selection cannot be read again.
        """
        return assign_nodes(self.store, name, self._limits, assign_all)

    def drop(self, name: str) -> dict[str, Any]:
        """Remove all that a run wrote.

        Parameters
        ----------
        name : str
            The run.

        Returns
        -------
        dict
            The numbers of ``nodes``, ``relationships`` and ``clusters``. ``kept`` counts the cluster numbers that you
            corrected, and ``archived`` the objects to which you added something. Both stay.

        Raises
        ------
        InputError
            If there is no such run.
        """
        return writer.drop_run(self.store, name)

    def query(self, text: str, /, **parameters: Any) -> list[dict[str, Any]]:
        """Run a read-only Cypher query.

        Parameters
        ----------
        text : str
            The query.
        **parameters
            Its parameters.

        Returns
        -------
        list of dict
            The rows, by column name.
        """

        def fetch_rows(transaction: Transaction) -> list[dict[str, Any]]:
            columns = transaction.describe(text, parameters).columns
            return [dict(zip(columns, row, strict=True)) for row in transaction.run(text, parameters)]

        return self.store.read(fetch_rows)


def _attach_summary(outcome: job.JobResult) -> Result:
    result, summary = outcome.result, outcome.summary
    assert result
    if n_skipped := summary["counts"].get("skipped"):
        hint = "" if "key" in summary["selection"] else " With key=, changes to other properties do not matter."
        message = f"{n_skipped:,} nodes were deleted or changed after they were read, and got no cluster.{hint}"
        warnings.warn(message, stacklevel=3)
    return dataclasses.replace(result, details={**result.details, "run": summary})
