"""An executor on a Dask cluster that can tell which of its tasks have started."""

import secrets
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


class DaskExecutor:
    """Wraps a `distributed.cfexecutor.ClientExecutor`.

    Its futures never enter the running state, so `cancel()` succeeds on a task that has started,
    and discards the result. Only the scheduler knows which tasks those are.
    """

    def __init__(self, executor: Any) -> None:
        self._executor = executor
        self._keys: dict[Future[Any], str] = {}

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        key = f"mixfast-{secrets.token_hex(16)}"
        future = self._executor.submit(function, *arguments, key=key)
        self._keys[future] = key
        return future

    def started(self) -> set[Future[Any]]:
        """The futures whose tasks a worker is executing, or has finished."""
        # Dask offers no public way from an executor to its client.
        client = vars(self._executor)["_client"]
        try:
            # `processing` would list the tasks in a worker's queue too.
            # Asked in this order, a task that ends between the two is in both answers.
            by_worker = [*client.call_stack().values(), *client.has_what().values()]
        except Exception:
            return set()  # With the scheduler gone, no result will come.
        keys = set().union(*by_worker)
        return {future for future, key in self._keys.items() if key in keys}
