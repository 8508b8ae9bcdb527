"""The scheduler for a `distributed.Client`.

Large values are broadcast as worker plugins. Scattered data would be lost with its worker, and the
active memory manager drops all but one replica of a task result between scans. A plugin is sent
once to each worker, including those that join or restart later.
"""

import asyncio
import concurrent.futures
import io
import pickle
import uuid
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dask.typing import Key
from distributed import Status, WorkerPlugin, as_completed, get_worker

from ..._runtime.progress import ProgressCallback
from .scheduler import Graph, Scheduler

_MAX_INLINE_BYTES = 2**17
_MAX_BROADCAST_ATTEMPTS = 3
_CLIENT_POLL_SECONDS = 0.5


class DistributedScheduler(Scheduler):
    def __init__(self, client: Any, progress_callback: ProgressCallback) -> None:
        super().__init__(client.get, progress_callback)
        self._client = client
        self._broadcasts: dict[int, tuple[str, object]] = {}
        """Plugin name and value by `id(value)`. The reference keeps the id from being reused."""
        self._persistent_plugins: list[str] = []
        self._transient_plugins: list[str] = []
        """The plugins that only the next `run_tasks` needs."""
        self._futures: weakref.WeakSet[Any] = weakref.WeakSet()
        """Weak references, so that the cluster releases a result as soon as the caller does."""

    def broadcast(self, value: object) -> None:
        self._broadcasts[id(value)] = self._register_plugin(value, self._persistent_plugins), value

    def serialize_function(self, function: Callable[..., Any]) -> Callable[..., Any]:
        file = io.BytesIO()
        _BroadcastPickler(file, self._broadcasts).dump(function)
        pickled = file.getvalue()
        if len(pickled) <= _MAX_INLINE_BYTES:
            return _SerializedFunction(pickled)
        return _SerializedFunction(self._register_plugin(pickled, self._transient_plugins))

    def close(self) -> None:
        for future in [*self._futures]:
            future.release()  # the scheduler cancels or drops unreferenced tasks
        requests = self._unregister_plugins(self._persistent_plugins)
        requests += self._unregister_plugins(self._transient_plugins)
        if not self._client.asynchronous:  # the caller may close the client next
            concurrent.futures.wait(requests, timeout=1)

    def _run_graph(
        self, graph: Graph, fetch: list[Key], persist: list[Key]
    ) -> tuple[list[Any], list[Any]]:
        fetched, persisted = self._get(graph, [fetch, persist], sync=False)
        self._futures.update([*fetched, *persisted])
        finished = as_completed(fetched, loop=self._client.loop)  # type: ignore[no-untyped-call]
        for count, future in enumerate(finished, 1):
            if future.status == "error":
                future.result()
            self._progress_callback(count / len(fetched))
        results = self._client.gather(fetched)
        if persist:  # recomputing a lost result needs the same plugins
            self._persistent_plugins += self._transient_plugins
            self._transient_plugins.clear()
        else:
            self._unregister_plugins(self._transient_plugins)
        return results, persisted

    def _register_plugin(self, value: object, names: list[str]) -> str:
        """Broadcast `value` under a new name, which is appended to `names` and returned."""
        names.append(name := f"fairspread-{uuid.uuid4().hex}")
        plugin = pickle.dumps(_BroadcastPlugin(value), pickle.HIGHEST_PROTOCOL)
        for attempts_left in reversed(range(_MAX_BROADCAST_ATTEMPTS)):
            try:
                self._client.run_on_scheduler(_register_for_client, self._client.id, name, plugin)
                break
            except OSError:  # a worker died during the broadcast
                if not attempts_left:
                    raise
        return name

    def _unregister_plugins(self, names: list[str]) -> list[concurrent.futures.Future[None]]:
        """Request the removal of the plugins in `names` without waiting, and clear `names`."""

        async def unregister_plugin(name: str) -> None:
            await self._client.unregister_worker_plugin(name)

        requests = []
        if self._client.status == "running":
            loop = self._client.loop.asyncio_loop
            requests = [
                asyncio.run_coroutine_threadsafe(unregister_plugin(name), loop) for name in names
            ]
        names.clear()
        return requests


async def _register_for_client(
    client_id: str, name: str, plugin: bytes, dask_scheduler: Any
) -> None:
    """Register a worker plugin that is removed when its client disconnects. Runs on the scheduler.

    A killed client cannot clean up. Polling starts after the broadcast, so that a removal cannot
    overtake it.
    """
    try:
        responses = await dask_scheduler.register_worker_plugin(
            None, plugin, name, idempotent=False
        )
    finally:
        dask_scheduler.loop.add_callback(_unregister_on_disconnect, dask_scheduler, client_id, name)
    for address, response in responses.items():
        if response["status"] == "error":
            raise RuntimeError(
                f"Worker {address} could not load a fairspread object: "
                f"{response['exception_text']}. Install the same version on every worker."
            )


async def _unregister_on_disconnect(scheduler: Any, client_id: str, name: str) -> None:
    while scheduler.status == Status.running and name in scheduler.worker_plugins:
        if client_id in scheduler.clients:
            await asyncio.sleep(_CLIENT_POLL_SECONDS)
        else:
            await scheduler.unregister_worker_plugin(None, name)


@dataclass(repr=False)
class _BroadcastPlugin(WorkerPlugin):
    value: Any


def _get_broadcast_value(name: str) -> Any:
    plugin: Any = get_worker().plugins[name]
    return plugin.value


class _BroadcastPickler(pickle.Pickler):
    """Pickles each broadcast value as the name of its plugin."""

    def __init__(self, file: io.BytesIO, broadcasts: dict[int, tuple[str, object]]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._broadcasts = broadcasts

    def persistent_id(self, value: object) -> str | None:
        return self._broadcasts[id(value)][0] if id(value) in self._broadcasts else None


class _BroadcastUnpickler(pickle.Unpickler):
    def persistent_load(self, name: str) -> Any:
        return _get_broadcast_value(name)


@dataclass(frozen=True, repr=False)
class _SerializedFunction:
    """A function that is pickled once for all the tasks that call it."""

    source: bytes | str
    """The pickle, or the name of the plugin that holds it."""

    def __call__(self, *arguments: Any) -> Any:
        pickled = _get_broadcast_value(self.source) if isinstance(self.source, str) else self.source
        return _BroadcastUnpickler(io.BytesIO(pickled)).load()(*arguments)
