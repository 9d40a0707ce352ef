"""The processes that train one run together. A lone process is a crew of one, so there is a single training loop."""

import inspect
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as distributed
from torch import nn

from imgtui.engine.errors import ImgtuiError, explain

Value = TypeVar("Value")


class Crew:
    def __init__(self, device: torch.device | None = None) -> None:
        """With a device, join the ranks that torch's launcher started."""
        self.rank, self.size = 0, 1
        if device is not None:
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
            self.rank, self.size = distributed.get_rank(), distributed.get_world_size()
            # Messages go by CPU, so they never wait for a GPU, and they may wait as long as decoding takes.
            self._talk: Any = distributed.new_group(backend="gloo", timeout=timedelta(days=1))

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def gather(self, value: Value) -> list[Value]:
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value, group=self._talk)
        return values

    def any(self, wish: bool) -> bool:
        if self.size == 1:
            return wish
        wishes = torch.tensor(int(wish))
        distributed.all_reduce(wishes, group=self._talk)
        return bool(wishes)

    def from_the_leader(self, work: Callable[[], Value]) -> Value:
        """The first rank works while the others wait, and all get its result or its error."""
        try:
            result = work() if self.leads else None
        except BaseException as error:
            foreign = isinstance(error, Exception) and not isinstance(error, ImgtuiError)
            self.gather((None, ImgtuiError(explain(error)) if foreign else error))
            raise
        result, failure = self.gather((result, None))[0]
        if failure:
            raise failure
        return result  # type: ignore[return-value]

    def wrap(self, module: nn.Module) -> nn.Module:
        if self.size == 1:
            return module
        parallel = nn.parallel.DistributedDataParallel
        renamed = "forward_sync_buffers" in inspect.signature(parallel).parameters
        options: dict[str, Any] = {"forward_sync_buffers" if renamed else "broadcast_buffers": False}
        return parallel(module, **options)

    def agree_on_statistics(self, module: nn.Module) -> None:
        """Each rank's BatchNorm has seen other images. The first rank's are the ones that are scored and saved."""
        if self.size > 1:
            for layer in module.modules():
                if isinstance(layer, nn.BatchNorm2d):
                    for buffer in layer.buffers():
                        distributed.broadcast(buffer, 0)
