"""Saying what a folder looks like when it gives no labels."""

from imgtui.engine.dataset.label_sources.listing import Listing
from imgtui.engine.dataset.label_sources.tables import MOST_TABLES_IN_A_FOLDER, Tables
from imgtui.engine.dataset.label_sources.words import is_container, means_unlabelled
from imgtui.engine.dataset.labels import LabelledFiles
from imgtui.engine.errors import InputError
from imgtui.engine.text import count, some


def why_no_labels(listing: Listing, folders: LabelledFiles, tables: Tables) -> InputError:
    root, classes = listing.root, sorted(set(folders.class_names))
    remedy = (
        f"Put each class in a folder of its own ({root.name}/cat/, {root.name}/dog/), or give a table of files and "
        "labels with --labels FILE, or a pattern for their names with --label-pattern."
    )
    pictures = count(len(listing.pictures), "image")
    if not listing.pictures:
        cause = f"imgtui finds no images in {root} (JPEG, PNG, TIFF, WebP, HEIC and the like).{_passed_over(listing)}"
    elif annotations := _annotation_format(listing):
        cause = (
            f"{root} looks like a dataset for object detection, with {annotations} for each picture. imgtui needs one "
            "label for a whole picture, so crop the objects or label the pictures."
        )
    elif tables.found:
        rows = tables.found[0]
        cause = f"{rows.title} names the pictures in {root}, but none of its columns has two classes or more."
    elif len(classes) == 1 and not is_container(classes[0]):
        cause = f"{root} has only one class, {classes[0]}, and a classifier needs at least two.{_passed_over(listing)}"
        if pools := [folder.name for folder in listing.top.children if means_unlabelled(folder.name)]:
            cause += f" By its name, {pools[0]}/ holds pictures without a label. Rename it if it is a class."
    elif classes:
        cause = f"{root} has {pictures} in {some(classes)}. Such folders are no classes, and nothing else has labels."
        if len(classes) > 1:
            cause += " If they are classes after all, give `--labels folders`."
    else:
        cause = f"{root} has {pictures} but no class folders, and their names hold no classes."
    return InputError(" ".join([cause, *tables.errors[:2], remedy]))


def _passed_over(listing: Listing) -> str:
    skipped = listing.skipped
    unread = [f"{path} ({why})" for path, why in skipped.unreadable.items()] + skipped.unsupported
    sentences = f" It cannot read {some(unread)}." if unread else ""
    if skipped.archives:
        sentences += f" Unpack {some(skipped.archives)}, or give one archive as DATA."
    if listing.set_aside:
        sentences += f" {count(len(listing.set_aside), 'picture')} were left out, as masks or by --exclude."
    return sentences


def _annotation_format(listing: Listing) -> str | None:
    stems = {file.path.rpartition("/")[2].rpartition(".")[0] for file in listing.pictures}
    names = [path.rpartition("/")[2] for folder in listing.top.all_folders() for path in folder.documents]
    for suffix, kind in ((".txt", "a YOLO text file"), (".xml", "a Pascal VOC file"), (".json", "a JSON file")):
        annotated = sum(name.removesuffix(suffix) in stems for name in names if name.endswith(suffix))
        if annotated >= min(MOST_TABLES_IN_A_FOLDER, len(stems) / 2):
            return kind
    return None
