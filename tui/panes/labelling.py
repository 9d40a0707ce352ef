"""Opening the screens that change labels, from any pane. Call these from a method that has `@work`."""

from collections.abc import Callable

from imgtui.engine.api import labels
from imgtui.engine.api.basics import count
from imgtui.tui.panes.base import Pane
from imgtui.tui.panes.starting import retrain
from imgtui.tui.screens.dialogs import ChoiceDialog, ProgressDialog, ask
from imgtui.tui.screens.picker import FolderPicker
from imgtui.tui.screens.pictures import Pictures
from imgtui.tui.torch_job import TorchJob
from imgtui.tui.widgets.text import notify


async def review(pane: Pane, make_screen: Callable[[], Pictures]) -> None:
    """The screen is made once the dataset has been read, since it needs today's labels."""
    session = pane.session
    if session.is_reading_dataset:
        await ask(pane, ProgressDialog("Reading the folder", session.wait_for_dataset))
    if not session.dataset:
        notify(pane, session.dataset_error or "The folder is still being read.")
    elif await ask(pane, make_screen()):
        await retrain(pane)
    elif session.dataset_is_stale:
        pane.post_message(pane.LabelsChanged())


async def label_new_pictures(pane: Pane) -> None:
    from imgtui.tui.screens.new_pictures import NewPictures

    session = pane.session
    dataset, run = session.dataset, session.run_with_a_model
    if not dataset or not run:
        notify(pane, "The suggestions come from a model. Train one first, on the pictures that have labels.")
        return
    with TorchJob(run) as job:
        choice: str | None = "f"
        if dataset.unlabelled:
            choices = {"y": f"the dataset's {count(len(dataset.unlabelled), 'unlabelled picture')}", "f": "a folder"}
            choice = await ask(pane, ChoiceDialog("Which pictures?", [], choices, one_per_line=True))
        folder = await ask(pane, FolderPicker("Choose a folder of new pictures.")) if choice == "f" else None
        if choice != "y" and not folder:
            return
        files = await ask(pane, ProgressDialog("Listing", lambda _: labels.pictures_to_label(dataset, folder)))
        pool = files and await ask(pane, job.dialog("Looking at the pictures", labels.read_pool, run, files))
    if pool:
        if pool.withheld:
            notify(pane, f"Left out {count(pool.withheld, 'sealed or unreadable picture')}.")
        await review(pane, lambda: NewPictures(session, pool))
