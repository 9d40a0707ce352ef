"""Simple rules on one fact of a file, such as "is 512×512", and the search for one that parts two sets of images."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from imgtui.engine.arrays import Array

# The search rounds a measure to about this many steps, or looks at this many of its commonest values.
MOST_BINS = 512
# A rule lists a value only if so many families have it, and it adds so much to the gap between the two sets.
FEWEST_OF_A_VALUE, LEAST_GAP_OF_A_VALUE = 3, 0.03


class Measure(NamedTuple):
    fact: str
    # From FACTS rows to integers or bytes.
    read: Callable[[Array], Array]
    phrase: str
    in_words: Callable[[Any], str] = str
    # An ordered measure has rules that are ranges, and in it 0 means unknown. The others have lists of values.
    ordered: bool = False


def _size(facts: Array) -> Array:
    return np.asarray(facts["width"].astype(np.int64) << 32 | facts["height"])


def _longer_side(facts: Array) -> Array:
    return np.asarray(np.maximum(facts["width"], facts["height"]))


def _proportions(facts: Array) -> Array:
    return np.asarray(np.rint(facts["width"] / np.maximum(facts["height"], 1) * 100), np.int64)


def _seconds(facts: Array) -> Array:
    return facts["taken"].astype(np.int64)


def _time_in_words(seconds: int) -> str:
    return str(datetime(1970, 1, 1) + timedelta(seconds=seconds))


def _day_in_words(day: int) -> str:
    return f"the date {_time_in_words(day * 86_400)[:10]}" if day else "no date"


def _camera_in_words(camera: str) -> str:
    return f'the camera "{camera}"' if camera else "no camera"


# The plainest come first. Runs store the keys.
MEASURES = {
    "format": Measure("format", lambda facts: facts["format"], "are {} files"),
    "colour": Measure("colour", lambda facts: facts["colour"], "are {}", lambda value: "colour" if value else "gray"),
    "camera": Measure("camera", lambda facts: facts["camera"], "name {}", _camera_in_words),
    "size": Measure("size", _size, "are {}", lambda size: f"{size >> 32}×{size & 0xFFFFFFFF}"),
    "proportions": Measure("proportions", _proportions, "are {} times as wide as high", lambda p: f"{p / 100:g}", True),
    "quality": Measure("quality", lambda facts: facts["quality"], "have a JPEG quality of {}", ordered=True),
    "day": Measure("date", lambda facts: _seconds(facts) // 86_400, "have {}", _day_in_words),
    "time": Measure("date", _seconds, "are dated {}", _time_in_words, ordered=True),
    "longer_side": Measure("size", _longer_side, "have a longer side of {} pixels", ordered=True),
    "width": Measure("size", lambda facts: facts["width"], "are {} pixels wide", ordered=True),
    "height": Measure("size", lambda facts: facts["height"], "are {} pixels high", ordered=True),
}


@dataclass(frozen=True)
class Rule:
    # A key of MEASURES.
    measure: str
    # The listed values, or a range's lowest and highest, where None is an open end.
    values: tuple[Any, ...]

    def holds(self, facts: Array) -> Array:
        return self.holds_for(MEASURES[self.measure].read(facts))

    def holds_for(self, measured: Array) -> Array:
        if not MEASURES[self.measure].ordered:
            return np.isin(measured, [value.encode() if isinstance(value, str) else value for value in self.values])
        low, high = self.values
        above, below = measured >= (-np.inf if low is None else low), measured <= (np.inf if high is None else high)
        return np.asarray((measured != 0) & above & below)

    def in_words(self) -> str:
        """What follows "these images"."""
        measure = MEASURES[self.measure]
        words = [measure.in_words(value) for value in self.values if value is not None]
        if not measure.ordered:
            more = [f"one of {len(words) - 3} others"] if len(words) > 4 else words[3:]
            return measure.phrase.format(" or ".join(words[:3] + more))
        if not words:
            return "have a date" if measure.fact == "date" else "are JPEG files"
        if len(words) == 2:
            return measure.phrase.format(words[0] if words[0] == words[1] else " to ".join(words))
        lower, upper = ("{} or later", "{} or earlier") if measure.fact == "date" else ("at least {}", "at most {}")
        return measure.phrase.format((upper if self.values[0] is None else lower).format(words[0]))


class Column:
    """One measure of many images. "Ours" and "theirs" are the two sets that a rule should part."""

    def __init__(self, measured: Array, ordered: bool) -> None:
        self.ordered = ordered
        self.values, self.codes, self._counts = np.unique(measured, return_inverse=True, return_counts=True)

    def tabulate(self, rows: Array, row_count: int) -> Array:
        """Counts of shape (rows, bins), given each image's row. Bin 0 has the values that no rule may choose."""
        if self.ordered:
            step = len(self.codes) / MOST_BINS
            starts_bin = (np.diff((self._counts.cumsum() - self._counts) // step, prepend=-1) > 0) | (
                self._counts > step
            )
            bins = starts_bin.cumsum() * (self.values != 0)
        else:
            commonest = np.argsort(-self._counts, kind="stable")[:MOST_BINS]
            bins = np.zeros(len(self.values), np.int64)
            bins[commonest] = np.arange(1, len(commonest) + 1)
        width = bins.max() + 1
        return np.bincount(rows * width + bins[self.codes], minlength=row_count * width).reshape(row_count, width)

    def contrast(self, ours: Array, theirs: Array) -> tuple[Array, Array]:
        """Per row of two tables, the best rule's gap (its share of ours minus its share of theirs) and evidence."""
        our_total, their_total = ours.sum(axis=1), theirs.sum(axis=1)
        chosen = self._choose(ours[:, 1:], theirs[:, 1:], our_total[:, None], their_total[:, None])
        our_hits, their_hits = (ours[:, 1:] * chosen).sum(axis=1), (theirs[:, 1:] * chosen).sum(axis=1)
        gap = our_hits / np.maximum(our_total, 1) - their_hits / np.maximum(their_total, 1)
        # The best of many rules looks good by chance, so the evidence pays for each rule that could have been chosen.
        bins = np.maximum(np.count_nonzero(ours + theirs, axis=1), 1)
        if self.ordered:
            log_rules = np.log(bins * (bins + 1) / 2)
        else:
            log_rules = np.minimum(chosen.sum(axis=1) * np.log(len(self.values)), len(self.values) * np.log(2))
        return gap, evidence(our_hits, our_total, their_hits, their_total) - log_rules

    def fit(self, measure: str, ours: Array, theirs: Array) -> Rule:
        """The best rule, without rounding, for the images under two masks."""
        our_counts, their_counts = (
            np.bincount(self.codes[mask], minlength=len(self.values)) for mask in (ours, theirs)
        )
        usable = our_counts + their_counts > 0
        if self.ordered:
            usable &= self.values != 0
        chosen = self._choose(our_counts[None, usable], their_counts[None, usable], ours.sum(), theirs.sum())[0]
        values, positions = self.values[usable], chosen.nonzero()[0]
        if not self.ordered:
            commonest_first = positions[np.argsort(-(our_counts + their_counts)[usable][chosen], kind="stable")]
            listed = values[commonest_first].tolist()
            return Rule(measure, tuple(value.decode() if isinstance(value, bytes) else value for value in listed))
        if not len(positions):
            return Rule(measure, (0, 0))
        first, last = positions[0], positions[-1]
        if first == last:
            return Rule(measure, (int(values[first]), int(values[first])))
        # The ends lie midway to the next value, so that a new picture falls on the nearer side.
        low = (int(values[first - 1]) + int(values[first])) // 2 + 1 if first else None
        high = (int(values[last]) + int(values[last + 1])) // 2 if last + 1 < len(values) else None
        return Rule(measure, (low, high))

    def _choose(self, ours: Array, theirs: Array, our_total: Array, their_total: Array) -> Array:
        """Which bins the best rule of each row covers. It may be typical of either set, and ours wins a tie."""
        # The gap that each bin adds, times both totals: integers, so that ties are exact.
        gaps = ours * their_total - theirs * our_total
        if self.ordered:
            running = np.zeros((len(gaps), gaps.shape[1] + 1), np.int64)
            gaps.cumsum(axis=1, out=running[:, 1:])
            lowest, highest = running.argmin(axis=1), gaps.shape[1] - running[:, ::-1].argmax(axis=1)
            bins = np.arange(gaps.shape[1])
            return np.asarray((bins >= lowest[:, None]) != (bins >= highest[:, None]))
        least = LEAST_GAP_OF_A_VALUE * our_total * their_total
        of_ours = (gaps >= least) & (ours >= FEWEST_OF_A_VALUE)
        of_theirs = (-gaps >= least) & (theirs >= FEWEST_OF_A_VALUE)
        # Each listed value has a price, so that of two equal rules the shorter wins.
        worth = np.abs(gaps) - least / 2
        ours_wins = (worth * of_ours).sum(axis=1) >= (worth * of_theirs).sum(axis=1)
        return np.asarray(np.where(ours_wins[:, None], of_ours, of_theirs))


def evidence(our_hits: Array, our_total: Any, their_hits: Array, their_total: Any) -> Array:
    """Half the G statistic of two shares. Chance reaches a value of x about once in e^x times, or less often."""

    def log_likelihood(hits: Array, total: Any) -> Array:
        return np.asarray(
            sum(part * np.log(np.maximum(part, 1) / np.maximum(total, 1)) for part in (hits, total - hits))
        )

    apart = log_likelihood(our_hits, our_total) + log_likelihood(their_hits, their_total)
    return np.asarray(apart - log_likelihood(our_hits + their_hits, our_total + their_total))


def one_of_each(families: Array) -> Array:
    """The position of one image of each family. It is drawn at random, since the first is often the only original."""
    shuffled = np.random.RandomState(0).permutation(len(families))
    return np.asarray(shuffled[np.unique(families[shuffled], return_index=True)[1]])


def whole_percent(share: float) -> str:
    """`96 %`. Only all is 100 %, and only none is 0 %."""
    if 0 < share < 0.005:
        return "under 1 %"
    return f"{min(share, 0.99) if share < 1 else 1:.0%}".replace("%", " %")
