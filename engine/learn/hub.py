"""A backbone's weights from the Hugging Face cache or hub: checked, mended if damaged, and stoppable meanwhile."""

import functools
import hashlib
import io
import os
import re
import time
from collections.abc import Callable
from concurrent.futures import wait
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import huggingface_hub
from huggingface_hub import constants
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled, RemoteEntryNotFoundError
from tqdm import tqdm

from imgtui.engine import storage
from imgtui.engine.errors import InputError, UnavailableError
from imgtui.engine.helper import start_in_thread
from imgtui.engine.progress import Progress, Stage
from imgtui.engine.recipes.catalog import AUTO_MODELS, PRETRAINED
from imgtui.engine.text import size_in_words

Value = TypeVar("Value")

# Between attempts to reach the hub. Its client, left to itself, waits over six minutes for one that is silent.
PAUSES = (1.0, 2.0)
# A full, read-only or misplaced cache. Xet tells these in the text of a RuntimeError.
_DISK_TROUBLE = re.compile(
    "No space left on device|quota exceeded|File too large|Read-only file system|Permission denied|Not a directory"
)


class ChecksumError(Exception):
    """A copy is not the file that it should be, or two downloads in a row were damaged."""


def download(architecture: str, config: Any, progress: Progress) -> tuple[Path, str]:
    """The file that timm's `config` stands for, and its SHA-256. An intact one in the cache needs no network."""
    if not config.hf_hub_id:
        if config.url:
            manual_steps = _manual_steps(architecture, config.url)
            raise InputError(f"{architecture} is not on the model hub. Choose another model. {manual_steps}")
        raise InputError(f"timm has no weights for {architecture}. Give a weights file, or use --model scratch.")
    repo, _, revision = config.hf_hub_id.partition("@")
    names = file_names(config)
    damaged = False
    try:
        if cached := _in_the_cache(config):
            name, path = cached
            if digest := storage.hash_if_intact(path):
                return path, digest
            damaged, names = True, [name]
        try:
            return _fetch(repo, names[0], revision or None, damaged, architecture, progress)
        except RemoteEntryNotFoundError:
            return _fetch(repo, names[-1], revision or None, damaged, architecture, progress)
    except MemoryError:
        raise
    except Exception as error:
        state = "damaged in the Hugging Face cache" if damaged else "not on this machine"
        url = f"https://huggingface.co/{repo}/resolve/{revision or 'main'}/{names[0]}"
        raise UnavailableError(
            f"The weights of {architecture} are {state} and cannot be downloaded: {_cause_and_remedy(error)} "
            f"{_offline_steps(architecture)} {_manual_steps(architecture, url)}"
        ) from error


def file_names(config: Any) -> list[str]:
    """What the weights may be called on the hub, the better one first."""
    pickled = config.hf_hub_filename or "pytorch_model.bin"
    return [str(Path(pickled.replace("pytorch_model", "model")).with_suffix(".safetensors")), pickled]


def name_and_commit(config: Any, cached: Path) -> tuple[str, str]:
    """What `install` must know of a file that `download` gave. The cache keeps it as snapshots/COMMIT/NAME."""
    name = next(name for name in file_names(config) if cached.match(name))
    return name, cached.parents[name.count("/")].name


def install(config: Any, source: Path, name: str, commit: str, digest: str, progress: Progress) -> Path:
    """Put a file from elsewhere into the cache, as the hub's client would have. It needs no network."""
    repo, _, revision = config.hf_hub_id.partition("@")
    folder = Path(constants.HF_HUB_CACHE).absolute() / f"models--{repo.replace('/', '--')}"
    blob, path = folder / "blobs" / digest, folder / "snapshots" / commit / name
    reference = folder / "refs" / (revision or "main")
    try:
        for file in (path, reference):
            file.parent.mkdir(parents=True, exist_ok=True)
        copy_checked(source, blob, digest, progress)
        with storage.written_beside(path) as partial:
            try:
                partial.symlink_to(os.path.relpath(blob, path.parent))
            except OSError:  # Not every file system has symbolic links.
                blob.rename(partial)
        # The client remembers a file that the hub once lacked.
        (folder / ".no_exist" / commit / name).unlink(missing_ok=True)
        # Last, since this is what leads `download` to the file.
        with storage.written_beside(reference) as partial:
            partial.write_text(commit, encoding="ascii")
    except OSError as error:
        if not _DISK_TROUBLE.search(str(error)) or error.filename == str(source):
            raise
        raise InputError(f"The weights in {source} cannot be installed: {_cause_and_remedy(error)}") from error
    return path


def copy_checked(source: Path, target: Path, digest: str, progress: Progress) -> None:
    """`target` is touched only once all the bytes that were copied have this SHA-256."""
    size = source.stat().st_size
    stage = Stage(f"copying the weights ({size_in_words(size)})", counts_images=False)
    checksum = hashlib.sha256()
    target.parent.mkdir(parents=True, exist_ok=True)
    with source.open("rb") as original, storage.written_beside(target) as partial, partial.open("wb") as copy:
        while chunk := original.read(2**22):
            checksum.update(chunk)
            copy.write(chunk)
            progress(stage, original.tell(), size)
        if checksum.hexdigest() != digest:
            raise ChecksumError
        copy.flush()
        os.fsync(copy.fileno())  # A stick may be pulled out as soon as the command ends.


def _in_the_cache(config: Any) -> tuple[str, Path] | None:
    repo, _, revision = config.hf_hub_id.partition("@")
    for name in file_names(config):
        cached = huggingface_hub.try_to_load_from_cache(repo, name, None, revision or None)
        if isinstance(cached, str):
            return name, Path(cached)
    return None


def _fetch(
    repo: str, name: str, revision: str | None, damaged: bool, architecture: str, progress: Progress
) -> tuple[Path, str]:
    url = huggingface_hub.hf_hub_url(repo, name, revision=revision)
    metadata = _run_checking(
        lambda: _file_metadata(url), lambda: progress(f"asking the model hub for {architecture}", 0, 0)
    )
    size = metadata.size or 0
    stage = Stage(f"downloading {architecture} ({size_in_words(size)})", counts_images=False, states_cost=True)
    bars: list[Any] = []
    # Plain HTTP gives up after six timeouts, and reports only every 10 MB. Xet reports often, and waits far longer.
    by_xet = metadata.xet_file_data and not constants.HF_HUB_DISABLE_XET and find_spec("hf_xet")
    seen, moved_at = 0, time.monotonic()

    class Counting(tqdm):  # type: ignore[misc]
        """It only counts: Xet makes two, calls them on a thread of its own, and swallows what they raise."""

        def __init__(self, **options: Any) -> None:
            super().__init__(total=options.get("total"), file=io.StringIO(), disable=False)
            bars.append(self)

    def check() -> None:
        nonlocal seen, moved_at
        done = max((bar.n for bar in bars), default=0)
        # Without a bar, this may be waiting for another process that downloads the same file.
        if done != seen or not bars:
            seen, moved_at = done, time.monotonic()
        try:
            progress(stage, min(done, size), size)
            if by_xet and bars and time.monotonic() - moved_at > 6 * constants.HF_HUB_DOWNLOAD_TIMEOUT:
                raise TimeoutError("timed out")
        except BaseException:
            # The client never resumes or removes what a process leaves. A bar shows that the file's lock is ours.
            if bars:
                for partial in Path(constants.HF_HUB_CACHE).glob(f"*/blobs/{metadata.etag}.*.incomplete"):
                    partial.unlink(missing_ok=True)
            raise

    transfer = functools.partial(huggingface_hub.hf_hub_download, repo, name, revision=revision, tqdm_class=Counting)
    for force in (damaged, True):
        bars.clear()
        path = Path(_run_checking(functools.partial(transfer, force_download=force), check))
        if digest := storage.hash_if_intact(path, metadata.etag):
            return path, digest
    raise ChecksumError


def _file_metadata(url: str) -> huggingface_hub.HfFileMetadata:
    for pause in PAUSES:
        try:
            return huggingface_hub.get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT)
        except Exception as error:
            if isinstance(error, OfflineModeIsEnabled) or _status(error) in (401, 403, 404):
                raise
        time.sleep(pause)
    return huggingface_hub.get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT)


def _run_checking(work: Callable[[], Value], check: Callable[[], None]) -> Value:
    """Nothing interrupts the hub's client, so it runs on a thread that is left behind if `check` raises."""
    check()
    outcome = start_in_thread(work)
    while not wait([outcome], 0.1).done:
        check()
    return outcome.result()


def _status(error: BaseException) -> int | None:
    return error.response.status_code if isinstance(error, HfHubHTTPError) else None


def _cause_and_remedy(error: BaseException) -> str:
    # The client wraps whatever keeps it from the hub in one error about its cache.
    while isinstance(error, FileNotFoundError | ValueError) and error.__cause__:
        error = error.__cause__
    hub, status = constants.ENDPOINT, _status(error)
    if isinstance(error, OfflineModeIsEnabled):
        return "offline mode is on. Unset HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE."
    if isinstance(error, ChecksumError):
        return f"what {hub} sends fails its checksum. Check any proxy or mirror."
    if status in (401, 403):
        return f"{hub} refuses access ({status}). Renew your token with `hf auth login`, or accept the model's terms."
    if status == 404:
        return f"{hub} does not have them (404). Check HF_ENDPOINT, or upgrade timm."
    if status == 429:
        return f"{hub} limits requests from here (429). Wait a few minutes, or log in with `hf auth login`."
    if status:
        return f"{hub} is in trouble ({status}). Try again later."
    if trouble := _DISK_TROUBLE.search(str(error)):
        return (
            f"the Hugging Face cache, {constants.HF_HUB_CACHE}, cannot take them ({trouble[0]}). "
            "Make it writable with room to spare, or set HF_HOME and HF_HUB_CACHE to another folder."
        )
    detail = str(error).strip().partition("\n")[0][:160].rstrip(".") or type(error).__name__
    return f"the connection to {hub} failed ({detail}). Check the network and any proxy, and try again."


def _offline_steps(architecture: str) -> str:
    is_automatic = any(PRETRAINED[model].timm_name == architecture for model in AUTO_MODELS)
    command = "imgtui fetch" if is_automatic else f"imgtui fetch {architecture}"
    return (
        f"With no network here, run `{command} --to DIR` on a machine that has one, "
        "copy DIR here, and run `imgtui fetch --from DIR`."
    )


def _manual_steps(architecture: str, url: str) -> str:
    return (
        f"Or download {url} elsewhere, copy it here as {architecture}{Path(url).suffix}, and give that to --model. "
        "Or train with no download: --model scratch."
    )
