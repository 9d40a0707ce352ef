"""Whether the default backbone is on this machine, or can be downloaded. Nothing is downloaded."""

from pathlib import Path

from imgtui.engine import storage
from imgtui.engine.checks.check import Check
from imgtui.engine.checks.deadlines import within
from imgtui.engine.recipes.catalog import PRETRAINED

BACKBONE = "dinov2"
REPOSITORY = f"timm/{PRETRAINED[BACKBONE].timm_name}"
WEIGHTS = "model.safetensors"
SECONDS_FOR_THE_HUB = 5


def check_hub() -> Check:
    from huggingface_hub import constants, try_to_load_from_cache

    # A mirror's address may hold credentials in any part, so none of it is shown.
    hub = "The hub" if constants.ENDPOINT == "https://huggingface.co" else "The mirror in HF_ENDPOINT"
    trouble = _trouble_with_the_hub()
    cached = try_to_load_from_cache(REPOSITORY, WEIGHTS)
    is_usable = isinstance(cached, str) and storage.hash_if_intact(Path(cached))
    state = "is not in"
    if isinstance(cached, str):
        state = "is in" if is_usable else "is damaged in"
    message = f"{hub} {trouble or 'answers'}. The default backbone, {BACKBONE}, {state} the Hugging Face cache."
    if is_usable:
        return Check("model hub", message)
    if not trouble:
        return Check("model hub", f"{message} The first run that needs it downloads it.")
    remedy = "Get it with `imgtui fetch` where there is internet. Until then, train with --model scratch."
    return Check("model hub", message, remedy)


def _trouble_with_the_hub() -> str | None:
    """It never quotes an error, which may quote the address of a proxy."""
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url
    from huggingface_hub.errors import HfHubHTTPError

    if constants.HF_HUB_OFFLINE:
        return "is not asked, since offline mode is on"
    try:
        url = hf_hub_url(REPOSITORY, WEIGHTS)
        # The client's own timeout does not cover looking up the name.
        within(SECONDS_FOR_THE_HUB, lambda: get_hf_file_metadata(url, timeout=SECONDS_FOR_THE_HUB))
    except HfHubHTTPError as error:
        return f"answers with status {error.response.status_code}"
    except Exception as error:
        return f"cannot be reached ({type(error).__name__})"
    return None
