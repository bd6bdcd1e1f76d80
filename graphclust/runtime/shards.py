"""A collection in several parts, which dask computes. Data in memory is one part that is computed at once."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched, chain
from typing import Any, NamedTuple

lazy import dask

from graphclust.runtime.parallel import GlobalSetting, threads

_FAN_IN = 4  # results that one task merges; each may hold an entry per node


class _Call(NamedTuple):
    """Nested calls in prefix notation. dask would compute the delayed objects in nested containers separately."""

    arities: bytes  # the number of arguments of each item, which is 0 unless it is a function
    items: tuple[Any, ...]

    @classmethod
    def create(cls, function: Any, arguments: tuple[Any, ...]) -> _Call:
        calls = [each if isinstance(each, _Call) else _Call(b"\0", (each,)) for each in arguments]
        arities, items = zip(*calls, strict=True)
        return cls(b"".join([bytes([len(calls)]), *arities]), (function, *chain(*items)))


@dataclass(frozen=True, eq=False)
class Shards[T]:
    """The parts of a collection. A part should be a tuple of arrays, whose size dask knows, so that it can spill it.

    Attributes
    ----------
    parts : list
        One ``dask.delayed`` object for each shard, or the values themselves if ``is_local``.
    client : dask.distributed.Client, optional
        The default is dask's current scheduler.
    is_local : bool, default=False
    calls : list, optional
        If each part is a function of one other shard, those calls. A task that reads the part makes the call itself,
        so that the worker never stores or spills the intermediate result.

    Examples
    --------
    >>> Shards([[1, 2], [3]], is_local=True).map(sum, start=10).reduce(max)
    13
    """

    parts: list[Any]
    client: Any = None
    is_local: bool = False
    calls: list[_Call] | None = None

    def __len__(self) -> int:
        return len(self.parts)

    def map[R](self, function: Callable[..., R], *others: Shards[Any] | Iterable[Any], **shared: Any) -> Shards[R]:
        """Apply ``function`` to each shard. Unless it is persisted, the result is computed again on each use.

        Parameters
        ----------
        function : callable
            Called as ``function(shard, *other_items, **shared)``. It must not modify its arguments.
        *others : Shards or iterable
            One more argument for each shard.
        **shared
            Arguments that are sent to each worker once.
        """
        columns = [each.calls or each.parts if isinstance(each, Shards) else each for each in (self, *others)]
        rows = zip(*columns, strict=True)
        if self.is_local:
            return Shards([function(*row, **shared) for row in rows], is_local=True)
        # As a task of its own, the shared data stays with the scheduler, which can send it to a new worker.
        remote_function = dask.delayed(partial(_call_serially, function, shared), traverse=False)
        name, evaluate = _create_task_name(function), dask.delayed(_evaluate_call)
        calls = [_Call.create(remote_function, row) for row in rows]
        tasks = [evaluate(call.arities, *call.items, dask_key_name=(name, i)) for i, call in enumerate(calls)]
        return Shards(tasks, self.client, calls=None if any(isinstance(each, Shards) for each in others) else calls)

    def take(self, indices: Iterable[int]) -> Shards[T]:
        """Return the shards at ``indices``."""
        indices = list(indices)
        calls = self.calls and [self.calls[index] for index in indices]
        return replace(self, parts=[self.parts[index] for index in indices], calls=calls)

    def persist(self) -> Shards[T]:
        """Compute the shards and keep them. The workers of a cluster spill them to disk, and recompute lost ones."""
        if self.is_local:
            return self
        with _allow_large_graphs:
            return Shards(list(dask.persist(*self.parts, scheduler=self.client)), self.client)

    def compute(self) -> list[T]:
        """Return all shards in this process."""
        if self.is_local:
            return self.parts
        with _allow_large_graphs:
            return list(dask.compute(*self.parts, scheduler=self.client))

    def iter_batches(self, batch_size: int) -> Iterator[list[T]]:
        """Compute and yield ``batch_size`` shards at a time, in order."""
        for indices in batched(range(len(self)), batch_size, strict=False):
            yield self.take(indices).compute()

    def reduce(self, merge: Callable[[list[T]], T]) -> T:
        """Return ``merge(shards)`` for an associative ``merge``, which gets a few adjacent shards at a time."""
        parts, task = self.parts, merge if self.is_local else dask.delayed(merge, pure=False)
        while len(parts) > 1:
            batches = batched(parts, _FAN_IN, strict=False)
            parts = [task(list(batch)) if len(batch) > 1 else batch[0] for batch in batches]
        return replace(self, parts=parts, calls=None).compute()[0]


def _raise_graph_size_limit() -> Any:
    """Turn off dask's advice to scatter the shared data, which would then not survive the loss of a worker."""
    key = "distributed.admin.large-graph-warning-threshold"
    return dask.config.set({key: "1 PB"} if dask.config.get(key, None) else {})


_allow_large_graphs = GlobalSetting(_raise_graph_size_limit)


def _create_task_name(function: Callable[..., Any]) -> str:
    """Return a unique name for a group of tasks. dask limits how many tasks of a group it starts ahead."""
    return f"{function.__name__.strip('_<>')}-{uuid.uuid4().hex}"


def _evaluate_call(arities: bytes, *items: Any) -> Any:
    stack: list[Any] = []
    for arity, item in zip(reversed(arities), reversed(items), strict=True):
        stack.append(item(*(stack.pop() for _ in range(arity))) if arity else item)
    return stack.pop()


def _call_serially(function: Callable[..., Any], shared: dict[str, Any], *arguments: Any) -> Any:
    with threads(1):  # dask runs the tasks in parallel
        return function(*arguments, **shared)
