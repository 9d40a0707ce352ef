"""Against its peers: standin | pretrained | fashion | fashion_default | photos DATA... | memory | gpu [PHOTOS]"""

import resource
import sys
from functools import partial
from pathlib import Path

import numpy as np
from harness import Timed, cold, epoch_seconds, fashion, fresh_home, imgtui, middle, peer, ratio, run_parts, timed
from PIL import Image

from imgtui.engine.cores import usable_cores
from imgtui.tui.standin import standin_folder

REFERENCE = ("--model", "cnn", "--augment")


def best(run: Timed) -> str:
    return f"{max(epoch['val_accuracy'] for epoch in run.json['epochs']):.1%}"


def tested(run: Timed) -> str:
    test = run.json["test"]
    return f"test {test['accuracy']:.1%} ({test['interval'][0]:.1%}–{test['interval'][1]:.1%}) of {test['n']}"


def against_the_usual_loop(data: Path, recipe: tuple[object, ...], times: int) -> None:
    loops = [partial(peer, "usual_loop", data, *recipe, "--workers", workers) for workers in (0, 2)]
    ours, *theirs = middle(times, partial(cold, data, *REFERENCE, *recipe, "--device", "cpu"), *loops)
    usual = min(theirs, key=epoch_seconds)
    ratio(
        "epochs, the usual loop",
        epoch_seconds(usual),
        epoch_seconds(ours),
        f"Validation {best(usual)} and {best(ours)}.",
    )
    ratio("the whole command", min(each.seconds for each in theirs), ours.seconds)


def standin() -> None:
    against_the_usual_loop(standin_folder(), (), 5)


def standin_pretrained() -> None:
    with fresh_home():
        choices = [("--model", "dinov2"), ("--model", "dinov2", "--tune", "last")]
        choices += [("--model", "resnet18", "--tune", tune) for tune in ("head", "last", "all")]
        runs = {choice: imgtui("--headless", *choice).json for choice in choices}
        for choice, run in runs.items():
            print(f"{' '.join(choice)}: validation {run['validation']['accuracy']:.1%} in {run['seconds']:.0f} s")
        chosen = max(runs, key=lambda choice: runs[choice]["validation"]["balanced_accuracy"])
        print(f"chosen on validation, {' '.join(chosen)}: {tested(imgtui('test', runs[chosen]['run'], '--yes'))}")


def on_fashion() -> None:
    against_the_usual_loop(fashion(), ("--epochs", 2, "--batch-size", 128), 1)


def fashion_default() -> None:
    ours = cold(fashion(), "--evaluate-test", "--device", "cpu")
    print(f"{tested(ours)} in {ours.seconds:.0f} s")


def photos(*folders: Path) -> None:
    from imgtui.engine.learn.data import MEASURED_IF_FROZEN

    names = ["resnet18.tv_in1k", "vit_small_patch14_dinov2"]
    # Downloads are no part of any timing.
    timed(sys.executable, "-c", f"import timm; [timm.create_model(name, pretrained=True) for name in {names}]")
    for data in folders:
        print(f"\n{data.name}, with the search: {tested(cold(data, '--evaluate-test', '--device', 'cpu'))}")
        with fresh_home():
            ours = imgtui(data, "--evaluate-test", "--device", "cpu", "--copies", "exact")
            print(f"{data.name}: {tested(ours)}, peak memory {ours.peak_bytes / 1e9:.2f} GB", flush=True)
            counts = ours.json["counts"]
            rough = max(0, counts["train"] - MEASURED_IF_FROZEN)
            ratio("the limit", peer("bare_forward", "last", sum(counts.values()) - rough, rough).seconds, ours.seconds)
            again = partial(imgtui, data, "--device", "cpu", "--dropout", 0.2, "--balance")
            second, imports = middle(3, again, partial(timed, sys.executable, "-c", "import torch, timm"))
            ratio("the bare imports, against a second run", imports.seconds, second.seconds)
        for name in ("expert_script", "fastai_recipe"):
            theirs = peer(name, data)
            errors = (1 - ours.json["test"]["accuracy"]) / (1 - theirs.json["accuracy"])
            remark = (
                f"Test {theirs.json['accuracy']:.1%} of {theirs.json['n']}; imgtui makes {errors:.2f} of its errors."
            )
            ratio(name, theirs.seconds, ours.seconds, remark)


def memory() -> None:
    """A 5 GB cache, made by enlarging small files."""
    side, random = 256, np.random.default_rng(0)
    with fresh_home() as scratch:
        for number in range(26_000):
            (folder := scratch / "data" / str(number % 2)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(random.integers(0, 200, (16, 16, 3), dtype="u1") + 20 * (number % 2)).save(
                folder / f"{number}.png"
            )
        cap = 26_000 * side * side * 3 // 4
        settings = (
            "--model",
            "cnn",
            "--size",
            side,
            "--epochs",
            1,
            "--batch-size",
            8,
            "--test-fraction",
            0,
            "--device",
            "cpu",
        )
        run = imgtui(
            scratch / "data", *settings, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
        )
        print(
            f"{run.json['state']} with {imgtui('cache').json['cache_bytes'] / 1e9:.2f} GB of cache, under a cap of "
            f"{cap / 1e9:.2f} GB on each process's data; peak resident memory {run.peak_bytes / 1e9:.2f} GB in all"
        )


def gpu(photos: Path | None = None, device: str = "cuda") -> None:
    def steady(run: Timed, images: int) -> float:
        """Seconds for 1,000 training images, leaving out the first epoch, which has the start-up."""
        return 1000 * float(np.median([epoch["seconds"] for epoch in run.json["epochs"][1:]])) / images

    def compare(what: str, data: Path, recipe: tuple[object, ...], ours: tuple[object, ...], *theirs: str) -> None:
        run = cold(data, *ours, *recipe, "--device", device)
        for name, extra in {"a DataLoader on every core": (), "synthetic tensors": ("--synthetic",)}.items():
            usual = peer("usual_loop", data, *recipe, *theirs, *extra, "--device", device, "--workers", usable_cores())
            remark = "" if extra else f"Validation {best(usual)} and {best(run)}."
            ratio(
                f"{what}, per 1,000 images, {name}",
                steady(usual, usual.json["images"]),
                steady(run, run.json["counts"]["train"]),
                remark,
            )

    compare("the small network", fashion(), ("--epochs", 5, "--batch-size", 128), REFERENCE)
    if photos:
        compare(
            "ResNet-18 at 224 px",
            photos,
            ("--epochs", 5, "--batch-size", 64),
            ("--model", "resnet18", "--tune", "all"),
            "--resnet18",
        )
    run = cold(fashion(), "--evaluate-test", "--device", device)
    print(f"Fashion-MNIST with the defaults: {tested(run)} after {epoch_seconds(run):.1f} s of training")


if __name__ == "__main__":
    run_parts(
        {
            "standin": standin,
            "pretrained": standin_pretrained,
            "fashion": on_fashion,
            "fashion_default": fashion_default,
            "photos": photos,
            "memory": memory,
            "gpu": gpu,
        }
    )
