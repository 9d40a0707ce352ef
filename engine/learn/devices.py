"""Choosing where to compute, and in what precision."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch

from imgtui.engine.errors import InputError
from imgtui.engine.helper import keep_large_blocks
from imgtui.engine.learn.crew import Crew
from imgtui.engine.runs.gpus import driver_trouble, gpus, gpus_hidden


@dataclass(frozen=True)
class Machine:
    device: torch.device
    crew: Crew = field(default_factory=Crew)

    @classmethod
    def on(cls, name: str) -> "Machine":
        device = torch.device(name)
        if device.type == "cuda":
            torch.cuda.set_device(device)
            torch.backends.cudnn.benchmark = True
        keep_large_blocks()
        return cls(device)

    @classmethod
    def in_a_crew(cls, name: str) -> "Machine":
        return cls(device := cls.on(name).device, Crew(device))

    @classmethod
    def best(cls, asked: str | None = None) -> "Machine":
        return cls.on(choose_devices(asked, lambda _: None)[0])

    @classmethod
    def as_in(cls, asked: str | None) -> "Machine":
        """For later work on a run: the first device that it asked for, if this machine still has that."""
        try:
            return cls.best(asked and asked.partition(",")[0])
        except InputError:
            return cls.best()

    @property
    def is_cuda(self) -> bool:
        return self.device.type == "cuda"

    @property
    def uuid(self) -> str | None:
        return _uuid(self.device.index) if self.is_cuda else None

    @property
    def quick_dtype(self) -> torch.dtype:
        """What to train in: a half precision where the hardware has one, since emulating it is slower than float32."""
        if self.is_cuda:
            return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
        abilities = torch.cpu.get_capabilities() if self.device.type == "cpu" else {}
        capped = os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper() == "AVX2"
        return torch.bfloat16 if abilities.get("avx512_bf16") and not capped else torch.float32

    def room(self) -> int:
        """How many bytes of examples may stay on the device."""
        return int(0.4 * torch.cuda.mem_get_info(self.device)[0]) if self.is_cuda else 128 * 2**20

    def put(self, tensor: torch.Tensor) -> torch.Tensor:
        """Copy to the device without waiting for it."""
        return tensor.pin_memory().to(self.device, non_blocking=True) if self.is_cuda else tensor.to(self.device)

    def seed(self, seed: int) -> None:
        # torch.manual_seed visits every backend, which costs as much as a small step.
        torch.default_generator.manual_seed(seed)
        if self.device.type in ("cuda", "mps"):
            torch.get_device_module(self.device).manual_seed(seed)


@contextmanager
def exactly() -> Iterator[None]:
    """For measuring: no gradients, and true float32, where cuDNN would round to TF32."""
    before = torch.backends.cudnn.allow_tf32
    torch.backends.cudnn.allow_tf32 = False
    try:
        with torch.no_grad():
            yield
    finally:
        torch.backends.cudnn.allow_tf32 = before


def choose_devices(asked: str | None, note: Callable[[str], None]) -> list[str]:
    if asked and asked.startswith("cpu"):
        return asked.split(",")
    if asked == "mps":
        if not torch.backends.mps.is_available():
            raise InputError("This machine has no MPS device. Use --device cpu, or leave --device out.")
        return [asked]
    usable = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    if not usable:
        chosen, trouble = [], _why_no_cuda()
    else:
        chosen = usable if asked == "all" else asked.split(",") if asked and ":" in asked else [_freest(usable)]
        if not set(chosen) <= set(usable) or len(set(chosen)) < len(chosen):
            raise InputError(f"--device {asked} does not fit this machine. Name each once, from {', '.join(usable)}.")
        trouble = _trouble_with(chosen[0])
    if chosen and not trouble:
        return chosen
    if asked:
        raise InputError(f"--device {asked} needs a GPU. {trouble or 'None is visible.'} Or use --device cpu.")
    if trouble:
        note(f"Training on the CPU. {trouble}")
    return ["mps" if torch.backends.mps.is_available() else "cpu"]


def device_of_rank(asked: str | None) -> str:
    """Under the user's own torchrun. A rank never falls back to the CPU alone, since the others would wait for it."""
    rank = int(os.environ["LOCAL_RANK"])
    if (asked or "").startswith("cpu") or (not asked and not torch.cuda.is_available() and not _why_no_cuda()):
        return "cpu"
    named = asked.split(",") if asked and ":" in asked else [f"cuda:{index}" for index in range(rank + 1)]
    if rank >= len(named):
        raise InputError(f"--device {asked} names fewer GPUs than torchrun starts processes here. Name one for each.")
    return choose_devices(named[rank], print)[0]


def _uuid(index: int) -> str:
    return str(torch.cuda.get_device_properties(index).uuid).removeprefix("GPU-")


def _freest(usable: list[str]) -> str:
    free = {gpu.uuid: gpu.total - gpu.used for gpu in gpus()}
    return max(usable, key=lambda name: free.get(_uuid(torch.device(name).index), 0))


def _why_no_cuda() -> str | None:
    if gpus_hidden():
        return None
    if not (present := gpus()):
        return driver_trouble()
    build = f"was built for CUDA {torch.version.cuda}" if torch.version.cuda else "was built without CUDA"
    return (
        f"This machine has a GPU ({present[0].name}) that torch {torch.__version__} cannot use; it {build}. "
        "Install the build that matches the driver in `nvidia-smi`, and check CUDA_VISIBLE_DEVICES."
    )


def _trouble_with(name: str) -> str | None:
    """torch lists a GPU even when it has no kernels for it, or when another job has filled it."""
    try:
        (torch.ones(1, device=name) + 1).item()
    except RuntimeError as error:
        return f"torch {torch.__version__} cannot compute on {name}: {str(error).splitlines()[0]}."
    return None
