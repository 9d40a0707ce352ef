"""What the NVIDIA driver may answer, played by a fake behind the real pynvml's names and errors."""

from types import SimpleNamespace

import pynvml
import pytest

from imgtui.engine.gpus import Gpu, driver_trouble, gpus, gpus_hidden, has_gpu

UNSUPPORTED = pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
FORBIDDEN = pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)
LOST = pynvml.NVMLError(pynvml.NVML_ERROR_GPU_IS_LOST)
# Values of CUDA_VISIBLE_DEVICES.
HIDING = ["", "-1", "-1,0", "none", "NoDevFiles"]
SHOWING = ["0", " 1,-1", "GPU-a", "MIG-b"]


def card(uuid, **answers):
    memory = SimpleNamespace(used=2**30, total=2**33)
    rates = SimpleNamespace(gpu=0)
    return {"uuid": uuid, "name": "H100", "memory": memory, "rates": rates, "slices": []} | answers


@pytest.fixture
def driver(monkeypatch):
    def answer(value):
        if isinstance(value, Exception):
            raise value
        return value

    def install(*cards, start=None, count=None, end=None):
        functions = {
            "Init": lambda: answer(start),
            "Shutdown": lambda: answer(end),
            "DeviceGetCount": lambda: answer(count or len(cards)),
            "DeviceGetHandleByIndex": lambda index: answer(cards[index]),
            "DeviceGetUUID": lambda card: answer(card["uuid"]),
            "DeviceGetName": lambda card: answer(card["name"]),
            "DeviceGetMemoryInfo": lambda card: answer(card["memory"]),
            "DeviceGetUtilizationRates": lambda card: answer(card["rates"]),
            "DeviceGetMaxMigDeviceCount": lambda card: answer(len(card["slices"]) or UNSUPPORTED),
            "DeviceGetMigDeviceHandleByIndex": lambda card, index: answer(card["slices"][index]),
        }
        for name, function in functions.items():
            monkeypatch.setattr(pynvml, f"nvml{name}", function)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    return install


def test_cards_that_fail_do_not_hide_the_others(driver):
    driver(FORBIDDEN, card(LOST), card("GPU-a"), end=LOST)
    assert gpus() == [Gpu("a", "H100", 2**30, 2**33, 0)]
    assert str(gpus()[0]) == "H100 0 % 1.0/8 GB"
    assert driver_trouble() is None


def test_a_driver_that_cannot_count_shows_no_gpu(driver):
    driver(count=LOST)
    assert gpus() == []


def test_a_gpu_that_shares_the_cpus_memory_is_a_gpu(driver):
    driver(card("GPU-a", name="GB10", memory=UNSUPPORTED))
    assert has_gpu()
    assert str(gpus()[0]) == "GB10 0 %"


def test_a_garbled_name_does_not_hide_a_gpu(driver):
    driver(card("GPU-a", name=UnicodeDecodeError("utf-8", b"\xf8", 0, 1, "invalid start byte")))
    assert gpus()[0].name == "NVIDIA GPU"


def test_a_mig_slice_is_listed_by_its_bare_uuid_with_its_own_memory(driver):
    slices = [pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND), card("MIG-b", rates=UNSUPPORTED)]
    driver(card("GPU-a", memory=FORBIDDEN, rates=UNSUPPORTED, slices=slices))
    assert [gpu.uuid for gpu in gpus()] == ["a", "b"]
    assert [str(gpu) for gpu in gpus()] == ["H100", "H100 1.0/8 GB"]


@pytest.mark.parametrize(
    ("code", "told"),
    [
        (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, None),
        (pynvml.NVML_ERROR_DRIVER_NOT_LOADED, None),
        (pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH, "Reboot"),
        (pynvml.NVML_ERROR_NO_PERMISSION, "Insufficient Permissions"),
    ],
)
def test_a_broken_driver_is_explained_and_a_missing_one_is_not(driver, code, told):
    driver(start=pynvml.NVMLError(code))
    assert gpus() == []
    if told:
        assert told in driver_trouble()
    else:
        assert driver_trouble() is None


@pytest.mark.parametrize("visible", HIDING + SHOWING)
def test_gpus_are_hidden_unless_the_first_visible_one_names_a_device(monkeypatch, visible):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert gpus_hidden() == (visible in HIDING)
