"""Getting a backbone, from a small hub of the test's own or from a file."""

import hashlib
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import huggingface_hub
import pytest
import timm
import torch
from driving import carry_out, stage, train
from huggingface_hub import constants
from safetensors.torch import load_file, save_file

from imgtui.engine.errors import InputError
from imgtui.engine.learn import hub
from imgtui.engine.progress import quietly
from imgtui.engine.runs.duty import Stopped

CONFIG = timm.models.get_pretrained_cfg("test_resnet")
WEIGHTS = bytes(range(256)) * 40


class Answering(BaseHTTPRequestHandler):
    def do_HEAD(self):
        served = self.server
        served.asked.append(self.path)
        if served.silent_on == self.command:
            served.stalled.set()
            served.closing.wait()
            return self.send_error(403)
        content = served.files.get(Path(self.path).name)
        status = served.statuses.pop(0) if served.statuses else 200 if content else 404
        self.send_response(status)
        self.send_header("X-Repo-Commit", "a" * 40)
        if status == 200:
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", len(content))
        elif not content:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        if status == 200 and self.command == "GET":
            self.wfile.write(served.bodies.pop(0) if served.bodies else content)

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Its `statuses` and `bodies` are given first, one to a request, in place of the right ones."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Answering) as server:
        server.files, server.asked, server.statuses, server.bodies = {"model.safetensors": WEIGHTS}, [], [], []
        server.silent_on, server.stalled, server.closing = None, threading.Event(), threading.Event()
        address = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(hub, "PAUSES", (0, 0))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


def download(progress=quietly, **changes):
    return hub.download("test_resnet", replace(CONFIG, **changes), progress)[0]


def test_weights_are_downloaded_once(served):
    assert download().read_bytes() == WEIGHTS
    served.asked.clear()
    assert (download().read_bytes(), served.asked) == (WEIGHTS, [])


def test_a_revision_and_an_older_file_name_are_followed(served):
    served.files = {"pytorch_model.bin": WEIGHTS}
    assert download(hf_hub_id="timm/other@v2").read_bytes() == WEIGHTS
    assert served.asked[-1] == "/timm/other/resolve/v2/pytorch_model.bin"


@pytest.mark.parametrize("damage", [WEIGHTS[:100], WEIGHTS[::-1]], ids=["truncated", "scrambled"])
def test_a_damaged_download_heals(served, damage):
    served.bodies = [damage]
    assert download().read_bytes() == WEIGHTS
    download().write_bytes(damage)
    assert download().read_bytes() == WEIGHTS


def test_damage_that_cannot_heal_is_never_used(served, monkeypatch):
    served.bodies = [WEIGHTS[::-1]] * 2
    with pytest.raises(InputError, match="fails its checksum"):
        download()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=r"damaged in the Hugging Face cache.*Unset HF_HUB_OFFLINE"):
        download()


@pytest.mark.parametrize(
    ("status", "remedy"), [(401, "hf auth login"), (403, "terms"), (404, "HF_ENDPOINT"), (429, "Wait"), (503, "later")]
)
def test_each_refusal_has_its_own_remedy(served, status, remedy):
    served.statuses = [status] * 3
    with pytest.raises(InputError, match=rf"cannot be downloaded.*\({status}\).*{remedy}.*--model scratch"):
        download()


def test_a_passing_failure_of_the_hub_is_outlasted(served):
    served.statuses = [503, 429]
    assert download().read_bytes() == WEIGHTS


def test_a_silent_hub_is_given_up_on(served, monkeypatch):
    served.silent_on = "HEAD"
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 0.05)
    with pytest.raises(InputError, match="timed out"):
        download()


@pytest.mark.parametrize("request_kind", ["HEAD", "GET"])
def test_a_run_can_be_stopped_while_the_hub_is_silent(served, request_kind):
    def progress(*_):
        assert threading.current_thread() is threading.main_thread()
        if served.stalled.is_set():
            raise Stopped

    served.silent_on = request_kind
    with pytest.raises(Stopped):
        download(progress)


def test_a_stalled_xet_transfer_shows_its_bytes_then_ends_and_leaves_nothing(served, monkeypatch, tmp_path):
    partial, shown = tmp_path / "hub/model/blobs/sum.1.incomplete", []

    def stalling(*_, tqdm_class, **__):
        partial.parent.mkdir(parents=True)
        partial.touch()
        _written, received = tqdm_class(total=100), tqdm_class(total=125)
        received.update(40)
        served.closing.wait()

    about = huggingface_hub.HfFileMetadata("commit", "sum", "location", 100, "on xet")
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda *_, **__: about)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", stalling)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 0.05)
    with pytest.raises(InputError, match="timed out"):
        download(lambda _, *counts: shown.append(counts))
    assert (shown[-1], partial.exists()) == ((40, 100), False)


def test_an_unwritable_cache_is_named_with_the_variable_that_moves_it(served, tmp_path):
    (tmp_path / "hub").touch()
    with pytest.raises(InputError, match=r"Hugging Face cache.*HF_HOME"):
        download()


def test_weights_that_are_not_on_the_hub_are_pointed_to(served):
    with pytest.raises(InputError, match=r"example\.org/a\.pth .* test_resnet\.pth"):
        download(hf_hub_id=None, url="https://example.org/a.pth")


def test_a_download_and_the_same_file_are_one_backbone(served, data, backbones):
    served.files["model.safetensors"] = Path(backbones["resnet"]).read_bytes()
    plans = [train(data, model=model, size=32, epochs=1).state.plan for model in ("test_resnet", backbones["resnet"])]
    assert plans[0].backbone == plans[1].backbone


def error_of(data, file, size=32):
    return carry_out(stage(data, model=file, size=size, epochs=1)).state.error


@pytest.mark.parametrize(("prefix", "without"), [("backbone.", "no such"), ("", "layer4"), ("", "")])
def test_a_file_that_would_leave_weights_random_is_refused(served, data, backbones, tmp_path, prefix, without):
    weights = {prefix + name: tensor for name, tensor in load_file(backbones["resnet"]).items() if without not in name}
    save_file(weights, file := tmp_path / "test_resnet.safetensors")
    assert "Check the file" in error_of(data, file)
    assert not served.asked


def test_a_file_whose_tensors_timm_renames_is_accepted(data, tmp_path):
    weights = timm.create_model("test_convnext").state_dict()
    renamed = {name.replace("stem.", "downsample_layers.0."): tensor for name, tensor in weights.items()}
    original = {name.replace("head.norm", "norm"): tensor for name, tensor in renamed.items()}
    torch.save(original, file := tmp_path / "test_convnext.pth")
    assert error_of(data, file) is None


def test_a_size_that_a_network_refuses_is_not_blamed_on_its_file(data, tmp_path):
    name = "vit_tiny_r_s16_p8_224"
    save_file(timm.create_model(name).state_dict(), file := tmp_path / f"{name}.safetensors")
    assert "Try --size 224" in error_of(data, file, 168)


def test_a_network_that_does_not_pool_is_refused(data, backbones, monkeypatch):
    def create(*given, create=timm.create_model, **options):
        return create(*given, global_pool="", **options)

    monkeypatch.setattr(timm, "create_model", create)
    assert "for each patch" in error_of(data, backbones["resnet"])
