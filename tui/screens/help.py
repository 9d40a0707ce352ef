"""What `?` says: the figures and the jargon of each screen."""

from dataclasses import dataclass

from imgtui.tui.panes.base import PaneId
from imgtui.tui.screens.dialogs import Notice
from imgtui.tui.widgets.text import BOLD_ACCENT, text


@dataclass(frozen=True)
class HelpPage:
    title: str
    # Each term with its meaning.
    entries: dict[str, str]

    def dialog(self) -> Notice:
        paragraphs = [text((f"{term}  ", BOLD_ACCENT), meaning) for term, meaning in self.entries.items()]
        return Notice(f"help: {self.title}", *paragraphs)


GLOBAL_KEYS = {
    "keys": "Ctrl-P lists every action of this screen, with its key. 1–5 switch screens, H goes home and q quits. "
    "Runs go on without you."
}
PICTURE_KEYS = {
    "heat map": "Once a run has a model, m dims the parts of each picture that the model does not go by.",
    "P": "Switches how pictures are drawn, if they look wrong in your terminal.",
}
SCORES = {
    "(a–b, n)": "The 95 % interval and the number of images. The accuracy on endless similar images probably lies "
    "between a and b. The images of one group count for less.",
    "! caveat": "A reason to doubt the figure, which goes wherever the figure goes. v shows them all.",
    "recall": "Of a class's images, the share that was called that class. A ? marks a class with too few to judge.",
    "prec.": "Precision: of the images that were called a class, the share that is that class.",
    "balanced": "The mean of the recalls. A rare class counts as much as a common one.",
    "matrix": "Rows are the truth and columns what the model said, so the diagonal is right. The arrow keys move, "
    "Enter shows a cell's pictures, % shows shares of each row, and Tab goes to the list of confusions if it is shown.",
    "unsure": "The confidence is low, or the picture is unlike the training images. The headline counts these too.",
    "confidence": "It is calibrated: of the answers given at 90 %, about 90 % should be right. The gap is stated.",
    "identify": "i gives the model's answers for a folder of your own pictures.",
    "more": "M lists further figures: AUC, a threshold, slices, and whether more pictures would help.",
    "export": "e writes the model, the report as a page, the predictions or the methods. ONNX is a model format "
    "that runs without torch, and safetensors holds the bare weights.",
}
HOME_HELP = HelpPage(
    "home",
    {
        "datasets": "Folders that you have opened. The labels may be folders, names or a table.",
        "runs": "Live runs come first. They go on without a terminal, and Enter attaches to one.",
        "accuracy": "The test figure where there is one, and otherwise validation. A ! marks a figure with caveats.",
        "stand-in": "Four classes from Fashion-MNIST (Zalando SE, MIT), to try imgtui on.",
        "cache": "Decoded pixels and features, up to a limit. Clearing it loses only time.",
        **GLOBAL_KEYS,
    },
)
DATA_HELP = HelpPage(
    "data",
    {
        "train": "The images that a model learns from.",
        "val": "Validation: the images that choices are made on, such as the best epoch and the better run.",
        "test": "Sealed images, for one look at the end. They are not shown before it.",
        "mean, std": "Of the pixels of the training images, per channel, on a scale of 0 to 1. They are subtracted and "
        "divided out before a model sees a picture. A pretrained model uses its own.",
        "augmented": "Randomly moved or flipped, for training only. No reported figure is measured that way.",
        "family": "Pictures with one source: copies, crops, mirror images, other shots of one object. imgtui finds "
        "them from their pixels and keeps each family on one side of the split. f shows them, and → the next.",
        "leak": "A held-out picture with a relative in training. It inflates the score, so that relative is left out.",
        "shortcut": "A fact about the files, such as their size, that tells a class. A model may learn it instead.",
        "group": "What stays on one side, and counts as about one image: a family, a lone picture, or all the pictures "
        "of one patient or place. Name those under S, by a table's column or by the files' names.",
        "L": "Chooses where the labels come from: a level of folders, the files' names, or a table's column.",
        "Ctrl-R": "Reads the folder again, after you have changed it.",
        "! and ✓": "A finding to check, and one that imgtui has dealt with. p shows them in full.",
        "review": "r goes through a class to mend its labels, and N labels new pictures. Your files never change.",
        **PICTURE_KEYS,
        **GLOBAL_KEYS,
    },
)
SPLIT_HELP = HelpPage(
    "split",
    {
        "test dir": "Test images that lie outside the dataset, in class folders. They replace the sealed share.",
        "fractions": "The test's share of each class is sealed first. Validation takes its share of the rest.",
        "group by": "A regular expression, tried on each file's name and then on its path. Files for which its "
        "brackets capture the same text stay on one side, as the frames of one video must.",
        "group column": "The same by a column of the label table, such as the patient. ← → go through the columns.",
        "copies": "`near` keeps related pictures on one side. `keep` does too, but leaves your own validation and test "
        "folders whole, for an official benchmark. `exact` finds only identical pictures. Both can add a caveat.",
        "labels": "Where the labels are. L on the Data screen offers each choice with its classes.",
        "exclude, merge": "Separate several with spaces. Neither moves a file, nor changes a picture's split.",
        "split": "Each image is assigned to train, validation or test once. New files never move old ones.",
        "E": "Splits every picture anew, even those that runs have used. Spent test images stay spent.",
    },
)
TRAIN_HELP = HelpPage(
    "train",
    {
        "auto": "imgtui chooses, and shows its choice. Whatever you set is used as it is.",
        "budget": "Time to try other models in: larger ones, larger sizes, fine-tuning. The best so far is kept. "
        "To try your own, type a comma list for the model, tune, size, pooling or lr.",
        "trials": "A dearer model is kept only if it leads by more than its standard error. = marks a gap that could "
        "be chance. `in folds` is the balanced accuracy when each family is left out in turn, on training and "
        "validation. It decides between frozen backbones, since it is steadier than a small validation set.",
        "backbone": "A network that has been trained on millions of pictures. `tune` says how much of it trains on "
        "yours: only a new head on top, its last layers too, or all of it.",
        "embedding": "The backbone turns each picture into a list of features, once. The head learns from those.",
        "parameters": "The numbers inside the model. Multiply-adds count its work for one picture.",
        "epoch": "One pass over the training images.",
        "lr": "The learning rate: the size of a training step. Too high diverges, and too low crawls.",
        "loss": "How wrong the probabilities are; lower is better. Both losses are measured on plain images.",
        "gap": "Training minus validation accuracy, in points. A growing gap means memorising.",
        "★ best": "The epoch that is kept: the best mean of accuracy and balanced accuracy on validation.",
        "checkpoint": "Written after each epoch and when you stop. Resuming goes on exactly from there.",
        **GLOBAL_KEYS,
    },
)
VALIDATION_HELP = HelpPage(
    "validation",
    {
        "validation": "Decide by this figure, and do not quote it. It is optimistic, since choices were made on it.",
        "folds": "In cross-validation, each fold is scored by a model that learned from the others, so the figure "
        "rests on five times as many images. F trains this run's model again in that way.",
        **SCORES,
        "suspects": "Possibly mislabelled images, found by cross-validation. s goes through them, at one key each.",
        **PICTURE_KEYS,
        **GLOBAL_KEYS,
    },
)
REPORT_HELP = HelpPage(
    "report",
    {
        "locked": "No model sees a test image until you press t and confirm. Do that once, with your final run.",
        "look": "Each test image is counted when it is scored. A second look is optimistic, and its result says so.",
        "├──●──┤": "An accuracy and its interval. A gap is judged by Newcombe's interval for the difference.",
        **SCORES,
        **GLOBAL_KEYS,
    },
)
RUNS_HELP = HelpPage(
    "runs",
    {
        "validation": "Accuracy, its 95 % interval and the number of images. Runs are never ranked by the test.",
        "!": "The figure has caveats. They are named below the table, and in full in the run's report.",
        "settings": "Only those in which the runs differ.",
        "compare": "Mark two runs with space and press =. It counts the images that only one of them gets right, and "
        "tests whether that is more than luck (McNemar's exact test). p is the chance of such a gap between equals.",
        "queued": "The run waits for another of yours to free the device. + and - change its place, and x cancels it.",
        "set": "Runs of one set were validated on the same images and labels. Figures of two sets cannot be ranked.",
        "a": "Opens the form with this run's settings, to change and start.",
        **GLOBAL_KEYS,
    },
)
PICTURES_HELP = HelpPage(
    "pictures",
    {
        "Enter": "Shows one picture large, beside the training pictures that the model finds most like it.",
        **PICTURE_KEYS,
        "y n c X": "Accept the suggestion, keep the label, choose a class by typing, or leave the picture out. Each is "
        "saved at once, in imgtui's own log. Your files never change, and a test label cannot be changed here.",
        "u": "Takes back your last decision.",
        "R": "Trains the run's model again, with the labels as they are now.",
        "new pictures": "They go to training only. Close calls come first, Tab gives a page of sure ones, and Y "
        "accepts a whole page. → skips a picture. The suggestions learn from each label that you give.",
    },
)
RATES = {
    "recall": "Of the positive pictures, the share that is caught. Medicine calls it sensitivity.",
    "false alarms": "Of the negative pictures, the share that is flagged. Specificity is the rest of them.",
    "ROC": "Recall against false alarms, for every threshold. The top left corner is perfect.",
}
CURVES_HELP = HelpPage(
    "curves",
    {
        "positive": "Here, the highlighted class. All the other classes are negative.",
        **RATES,
        "AUC": "The area under the ROC curve: how often a positive scores above a negative. 0.5 is guessing.",
        "precision": "Of the flagged pictures, the share that is positive. It falls if positives become rarer.",
        "reliability": "Accuracy against confidence, over all classes. Below the dotted line, the model is too sure.",
    },
)
THRESHOLD_HELP = HelpPage(
    "threshold",
    {
        "threshold": "A picture is flagged if the probabilities of the classes to catch add up to more than this.",
        **RATES,
        "C and !": "Type the share to catch, or the share of false alarms to allow. imgtui adds the margin that so few "
        "images need.",
        "← →": "Move the threshold yourself. Then there is no margin.",
        "unrelated": "The pictures of one family are caught or missed together, so they count as about one.",
        "enter": "Keeps it for the test, for predictions and for exports. Do that before the test.",
    },
)
SLICES_HELP = HelpPage(
    "slices",
    {
        "slice": "The images that share a subfolder, or a value in the label table. Numbers are cut into quarters.",
        "▼ ▲": "The slice differs from all the other images by more than chance, allowing for the number of slices. "
        "The cause may be that it has more of a hard class.",
        "├──●──┤": "The accuracy and its 95 % interval.",
    },
)
LEARNING_HELP = HelpPage(
    "more pictures",
    {
        "the curve": "The head is fitted again on a half, a quarter and less of the training images, and scored on the "
        "held-out ones. If the curve still rises at its right end, more pictures will probably help.",
    },
)
PANE_HELP = {
    PaneId.DATA: DATA_HELP,
    PaneId.TRAIN: TRAIN_HELP,
    PaneId.VALIDATION: VALIDATION_HELP,
    PaneId.REPORT: REPORT_HELP,
    PaneId.RUNS: RUNS_HELP,
}
