"""What comes after training: photos PHOTOS OTHER_PHOTOS | flips PHOTOS | small | small_command [OLDER]"""

import os
import shutil
import sys
import time
from pathlib import Path

import numpy as np
from harness import IMGTUI, PEERS, fashion, fresh_home, peer, ratio, run_parts, timed

from imgtui import engine


def warmed(folder: Path) -> list[Path]:
    """Its files, which are then in the page cache."""
    files = sorted(folder.glob("*/*/*"))
    for file in files:
        file.read_bytes()
    return files


def unsure(report, other: Path) -> None:
    model, files = engine.load_model(report), warmed(other)
    began = time.perf_counter()
    answers = model.predict(*files)
    seconds = time.perf_counter() - began
    answered = report.validation.answered.n / report.validation.score.n
    print(f"trained on {report.validation.root.name}: answers {answered:.1%} of its validation images, ", end="")
    print(f"and is unsure of {np.mean([each.unsure for each in answers]):.1%} of {other.name}")
    ratio(
        f"{len(files):,} files, the bare forward pass",
        peer("bare_forward", report.run.id, len(files)).json["seconds"],
        seconds,
    )


def suspects(data: Path, scratch: Path) -> None:
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict
    from sklearn.preprocessing import StandardScaler

    from imgtui.engine.jobs.stored_model import load_train_data
    from imgtui.engine.jobs.suspects import unbiased_features
    from imgtui.engine.learn.devices import Device
    from imgtui.engine.progress import no_progress

    root, random = scratch / "flipped", np.random.default_rng(0)
    shutil.copytree(data, root, copy_function=shutil.copyfile)
    for folder in [root, *filter(Path.is_dir, root.rglob("*"))]:
        folder.chmod(0o700)
    files, flipped = [file for file in sorted(root.glob("*/*/*")) if file.parts[-3] != "test"], set()
    classes = sorted({file.parent.name for file in files})
    for file in random.choice(files, round(0.05 * len(files)), replace=False):
        wrong = random.choice([name for name in classes if name != file.parent.name])
        flipped.add(str(file.rename(file.parent.with_name(str(wrong)) / file.name).relative_to(root)))
    report, top = engine.train(root), round(0.075 * len(files))
    ours = {each.path for each in engine.suspects(report)[:top]}
    print(f"{len(flipped)} flips; among the top {top} suspects imgtui has {len(ours & flipped)}")

    train_data, _ = load_train_data(report.run)
    rows = unbiased_features(report.run, train_data, Device.named("cpu"), no_progress)
    features = StandardScaler().fit_transform(rows[np.arange(len(train_data.labels))])
    paths = np.array(train_data.manifest.paths)
    for strength in (1, 0.001):
        shares = cross_val_predict(
            LogisticRegression(C=strength, max_iter=500), features, train_data.labels, method="predict_proba"
        )
        issues = find_label_issues(train_data.labels, shares, return_indices_ranked_by="self_confidence", n_jobs=1)
        ranked = np.argsort(get_label_quality_scores(train_data.labels, shares))
        found = [len(set(paths[rows[:top]]) & flipped) for rows in (issues, ranked)]
        print(f"  cleanlab, C={strength}: {found[0]} by its issues, {found[1]} by its quality scores", flush=True)


def photos(first: Path, second: Path) -> None:
    with fresh_home():
        for data, other in ((first, second), (second, first)):
            unsure(engine.train(data), other)


def flips(data: Path) -> None:
    with fresh_home() as scratch:
        suspects(data, scratch)


def small() -> None:
    from imgtui.tui.standin import standin_folder

    with fresh_home():
        unsure(engine.train(standin_folder()), fashion())


def small_command(*older: Path) -> None:
    """`predict --csv`, for this checkout and any other. The bare pass gets the command's settings of malloc."""
    from imgtui.tui.standin import standin_folder

    files = warmed(fashion())
    malloc = {"MALLOC_TRIM_THRESHOLD_": str(2**29), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
    for checkout in (PEERS.parents[1], *older):
        with fresh_home():
            env = os.environ | {"PYTHONPATH": str(checkout / ".typing")}
            timed(IMGTUI, standin_folder(), "--json", "--epochs", 2, env=env)
            one, every = (timed(IMGTUI, "predict", "last", each, "--csv", env=env) for each in (files[0], fashion()))
            bare_forward = checkout / "benchmarks/peers/bare_forward.py"
            bare = timed(sys.executable, bare_forward, "last", len(files), env=env | malloc)
        remark = f"One file takes {one.seconds:.2f} s, which is taken off."
        ratio(f"{checkout.name}: the bare forward pass", bare.json["seconds"], every.seconds - one.seconds, remark)


if __name__ == "__main__":
    run_parts({"photos": photos, "flips": flips, "small": small, "small_command": small_command})
