"""Task submission to the Dask scheduler that the caller has configured."""

import functools
import sys
import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import dask.base
import dask.config
import dask.threaded
from dask.task_spec import DataNode, GraphNode, Task
from dask.typing import Key

from ..._runtime.progress import ProgressCallback

type Graph = dict[Key, Any]


class _RootTask(Task):
    """A task that `distributed` sends to the next idle worker, regardless of data locality."""

    __slots__ = ()

    @property
    def data_producer(self) -> bool:
        return True


class Scheduler:
    """A local Dask scheduler, whose workers are in this process."""

    def __init__(self, get: Callable[..., Any], progress_callback: ProgressCallback) -> None:
        self._get, self._progress_callback = get, progress_callback
        self.input_graph: Graph = {}
        """The tasks of the input arrays, on which submitted tasks may depend."""

    def broadcast(self, value: object) -> None:
        """Send `value` to each worker, so that functions serialised later only reference it."""

    def serialize_function(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Return `function` in a form that is cheap to embed in the tasks of the next run."""
        return function

    def close(self) -> None:
        """Cancel pending tasks, and release all worker memory of this call."""

    def create_tasks(
        self,
        name: str,
        function: Callable[..., Any],
        arguments: Iterable[Sequence[Any]],
        ignore_locality: bool = False,
    ) -> list[Task]:
        """Return one task that calls `function` per item of `arguments`."""
        group = f"{name.strip('_')}-{uuid.uuid4().hex}"
        serialized = self.serialize_function(function)
        task_type = _RootTask if ignore_locality else Task
        return [
            task_type((group, index), serialized, *each) for index, each in enumerate(arguments)
        ]

    def run_tasks(
        self,
        fetch: Sequence[GraphNode] = (),
        persist: Sequence[GraphNode] = (),
        intermediate: Sequence[GraphNode] = (),
    ) -> tuple[list[Any], list[Any]]:
        """Return the results of `fetch`, and futures for those of `persist`.

        Futures can be arguments of later tasks. `intermediate` holds further dependencies.
        """
        graph: Graph = {task.key: task for task in (*fetch, *persist, *intermediate)}
        stack = list(graph.values())
        while stack:
            for key in getattr(stack.pop(), "dependencies", ()):
                if key not in graph and key in self.input_graph:
                    graph[key] = self.input_graph[key]
                    stack.append(graph[key])
        return self._run_graph(graph, [task.key for task in fetch], [task.key for task in persist])

    def _run_graph(
        self, graph: Graph, fetch: list[Key], persist: list[Key]
    ) -> tuple[list[Any], list[Any]]:
        def report_progress(key: Key, result: Any, tasks: Graph, state: Any, worker: Any) -> None:
            self._progress_callback(min(1, len(state["finished"]) / len(graph)))

        callbacks = [(None, None, None, report_progress, None)]
        fetched, persisted = self._get(graph, [fetch, persist], callbacks=callbacks)
        return list(fetched), [DataNode(*pair) for pair in zip(persist, persisted, strict=True)]


def create_scheduler(
    array: Any, thread_count: int, progress_callback: ProgressCallback
) -> Scheduler:
    """Return a wrapper of the scheduler that `array.compute()` would use."""
    get = dask.base.get_scheduler(collections=[array])  # type: ignore[no-untyped-call]
    client, distributed = getattr(get, "__self__", None), sys.modules.get("distributed")
    if distributed is not None and isinstance(client, distributed.Client):
        from .cluster import DistributedScheduler

        return DistributedScheduler(client, progress_callback)
    if get is dask.threaded.get:
        worker_count = min(thread_count, dask.config.get("num_workers", None) or thread_count)
        get = functools.partial(get, num_workers=worker_count)
    return Scheduler(get, progress_callback)
