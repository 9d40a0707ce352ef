"""The machine's NVIDIA GPUs, through the driver's own library. Asking costs no GPU memory and needs no torch."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Gpu:
    uuid: str
    name: str
    used: int
    total: int
    # In percent. Some GPUs do not tell.
    load: int | None

    def __str__(self) -> str:
        load = "" if self.load is None else f" {self.load} %"
        return f"{self.name}{load} {self.used / 2**30:.1f}/{self.total / 2**30:.0f} GB"


def gpus() -> list[Gpu]:
    """All of them, whatever CUDA_VISIBLE_DEVICES says. CUDA numbers them in another order, so match by uuid."""
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return []
    found = []
    try:
        for index in range(pynvml.nvmlDeviceGetCount()):
            try:
                handle = pynvml.nvmlDeviceGetHandleByIndex(index)
                uuid, name = pynvml.nvmlDeviceGetUUID(handle), pynvml.nvmlDeviceGetName(handle)
                memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
            except pynvml.NVMLError:  # One that belongs to another job, or has fallen off the bus.
                continue
            try:
                load = pynvml.nvmlDeviceGetUtilizationRates(handle).gpu
            except pynvml.NVMLError:
                load = None
            found.append(Gpu(uuid.removeprefix("GPU-"), name, memory.used, memory.total, load))
    finally:
        pynvml.nvmlShutdown()
    return found


def gpus_hidden() -> bool:
    return os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1")


def expects_gpu(device: str | None) -> bool:
    """What the form assumes. The worker has the last word, since only it can ask torch."""
    if device in (None, "all"):
        return not gpus_hidden() and bool(gpus())
    return str(device).startswith("cuda")
