import gc
import os
import shutil
import subprocess
import sys
import tempfile

import pytest
import warm_start

# Two test processes share the cores, so more threads would gain nothing.
os.environ["OMP_NUM_THREADS"] = "1"
# As in imgtui's own processes. By default, torch's objects would be searched for cycles again and again.
gc.set_threshold(100_000)
# The other tests expect the CPU's choices and exact figures, so the `gpu` ones run apart.
GPUS = os.environ.get("IMGTUI_TEST_GPUS", "")
os.environ["CUDA_VISIBLE_DEVICES"] = GPUS


def pytest_collection_modifyitems(items):
    for item in items:
        if bool(GPUS) != bool(item.get_closest_marker("gpu")):
            item.add_marker(pytest.mark.skip(reason="IMGTUI_TEST_GPUS=0 runs the gpu tests, and only those"))


def pytest_collection_finish():
    gc.freeze()  # What the tests have imported never dies, and each full collection would search it.


@pytest.fixture(scope="session")
def fork_server():
    """Its address. The path of a socket must be short, and pytest's own folders are not."""
    with tempfile.TemporaryDirectory() as folder:
        address = f"{folder}/socket"
        serving = [sys.executable, "-P", warm_start.__file__, address]
        with subprocess.Popen(serving, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
            server.stdout.readline()
            yield address


@pytest.fixture(autouse=True)
def warm_starts(request, monkeypatch):
    # Only Linux can fork a process that has loaded torch, and CUDA is for real starts to test.
    if sys.platform == "linux" and not GPUS and not request.node.get_closest_marker("cold_start"):
        python_command = warm_start.command_through(request.getfixturevalue("fork_server"))
        for module in warm_start.STARTS_PROCESSES:
            monkeypatch.setattr(f"{module}.python_command", python_command)
        monkeypatch.setattr("driving.START", python_command("imgtui.tui"))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    from imgtui.engine.runs import control, store

    monkeypatch.setenv("IMGTUI_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("IMGTUI_CACHE", raising=False)
    yield tmp_path / "home"
    for run in store.all_runs():
        control.kill(run)


@pytest.fixture(autouse=True)
def short_timings(monkeypatch):
    """No test depends on how well a search foresees its costs."""
    monkeypatch.setattr("imgtui.engine.learn.costs.SECONDS_OF_TIMING", 0.01)


@pytest.fixture
def data(tmp_path):
    """Three easy classes of 30 pictures: 18 test, 15 validation and 57 training images."""
    from pictures import make_classes

    return make_classes(tmp_path / "data", {"ant": 30, "bee": 30, "cow": 30})


@pytest.fixture
def standin_copy(tmp_path):
    from imgtui.tui.standin import standin_folder

    return shutil.copytree(standin_folder(), tmp_path / "standin")


@pytest.fixture(scope="session")
def backbones(tmp_path_factory):
    """Weights files of two tiny timm networks, so that no test but the hub's own needs a network."""
    import timm
    import torch
    from safetensors.torch import save_file

    folder = tmp_path_factory.mktemp("backbones")

    def weights_file(name, **options):
        torch.manual_seed(0)
        path = folder / f"{name}.safetensors"
        save_file(timm.create_model(name, **options).state_dict(), path)
        return str(path)

    return {"resnet": weights_file("test_resnet", zero_init_last=False), "vit": weights_file("test_vit")}


@pytest.fixture
def short_dinov2(tmp_path, monkeypatch):
    """`--model dinov2` has four blocks of random weights, in this process."""
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    net = timm.create_model("vit_small_patch14_dinov2", depth=4, img_size=56, init_values=1.0)
    for parameter in net.parameters():  # An export would merge equal tensors, which no trained network has.
        parameter.data += 0.01 * torch.randn_like(parameter)
    save_file(net.state_dict(), file := tmp_path / "dinov2.safetensors")
    monkeypatch.setattr("imgtui.engine.learn.frozen_dinov2.BLOCKS", 4)
    monkeypatch.setattr("imgtui.engine.learn.hub.download", lambda *_: (file, "digest"))
