"""From the paths that a user gives to the folders and tables that are read."""

from pathlib import Path

from imgtui.engine.dataset.options import FOLDERS, NAMES
from imgtui.engine.errors import InputError
from imgtui.engine.images.archives import is_archive, source_of, unpack
from imgtui.engine.progress import Progress, no_progress


def existing_folder(path: Path | str, what: str = "folder", progress: Progress = no_progress) -> Path:
    """An archive stands for the folder that it is unpacked to."""
    path = restored(Path(path).expanduser(), progress)
    if not path.is_dir():
        cause = "is a file" if path.exists() else "does not exist"
        raise InputError(f"The {what} {path} {cause}. Give a folder of pictures, or a zip or tar of one.")
    return path.resolve()


def restored(path: Path, progress: Progress = no_progress) -> Path:
    """For an archive or its folder in the cache, that folder with today's content. Any other path stays as it is."""
    source = source_of(path)
    return unpack(source.resolve(), progress) if is_archive(source) and source.is_file() else path


def label_source(root: Path, given: str) -> str:
    """As it is stored: a table inside the dataset goes by its path from there, so that it can move along."""
    if given.lower() in (FOLDERS, NAMES):
        return given.lower()
    typed = Path(given).expanduser()
    in_dataset = root / typed
    table = in_dataset if in_dataset.is_file() and not given.startswith(".") else typed
    if not table.is_file():
        raise InputError(
            f"--labels {given}: there is no such file here or in {root}. Give a table, `folders` or `names`."
        )
    table = table.parent.resolve() / table.name
    return str(table.relative_to(root) if table.is_relative_to(root) else table)
