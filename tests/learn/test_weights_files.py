"""A backbone that is given as a file, or by a wrong name."""

import shutil
from functools import partial

import pytest
import timm
import torch
import torchvision
from driving import run_worker, stage, train
from safetensors.torch import save_file

from imgtui import engine
from imgtui.engine.runs import control


def error_of(data, model, size=32):
    return run_worker(stage(data, model=model, size=size, epochs=1)).state.error


def test_a_run_keeps_its_backbone_once_and_outlives_the_file(data, backbones, tmp_path, home):
    file = tmp_path / "test_resnet.safetensors"
    shutil.copy(backbones["resnet"], file)
    first = train(data, model=file, size=32, epochs=1).run
    second = train(data, model=file, size=32, epochs=1).run
    assert first.backbone_file.samefile(second.backbone_file)
    file.unlink()
    control.delete(first)
    assert engine.evaluate_test(second, confirm=True).result.score.n == 18
    control.delete(second)
    assert not list(home.glob("backbones/*.safetensors"))


def test_the_architecture_of_a_torchvision_checkpoint_is_recognised(data, tmp_path):
    file = tmp_path / "mine.pth"
    torch.save(torchvision.models.resnet18().state_dict(), file)
    recipe = train(data, model=file, size=32, epochs=1).state.recipe
    assert recipe.architecture.startswith("resnet18")


def test_a_file_whose_tensors_timm_renames_is_accepted(data, tmp_path):
    def original_name(name):
        return name.replace("stem.", "downsample_layers.0.").replace("head.norm", "norm")

    weights = timm.create_model("test_convnext").state_dict()
    file = tmp_path / "test_convnext.pth"
    torch.save({original_name(name): tensor for name, tensor in weights.items()}, file)
    assert error_of(data, file) is None


def test_bad_models_get_their_cause(data, tmp_path):
    assert "Did you mean resnet18" in run_worker(stage(data, model="resnet_18")).state.error
    web_page = tmp_path / "resnet18.safetensors"
    web_page.write_text("<html>")
    assert "Check the file" in run_worker(stage(data, model=web_page)).state.error
    with pytest.raises(engine.InputError, match="--tune is for pretrained"):
        stage(data, model="cnn", tune="all")


def test_a_size_that_a_network_refuses_is_not_blamed_on_its_file(data, tmp_path):
    name = "vit_tiny_r_s16_p8_224"
    file = tmp_path / f"{name}.safetensors"
    save_file(timm.create_model(name).state_dict(), file)
    assert "Try --size 224" in error_of(data, file, size=168)


def test_a_network_that_does_not_pool_is_refused(data, backbones, monkeypatch):
    monkeypatch.setattr(timm, "create_model", partial(timm.create_model, global_pool=""))
    assert "for each patch" in error_of(data, backbones["resnet"])
