"""One file for several readers: its signature, its description and its pixels share a decode wherever they can.

They can always, except in a JPEG that they need at different scales. No reader is given another scale than it asks
for: signatures and descriptions are stored for good, and a model must get the pixels that it was measured on.
"""

from PIL import Image

from imgtui.engine.images.decode import REDUCIBLE_FORMATS, Picture, read

# What libjpeg can divide a picture's sides by.
REDUCTIONS = (8, 4, 2)


class DecodedFile:
    def __init__(self, source: bytes | Image.Image, at_least: int | None) -> None:
        self._source = source
        self.first = read(source, at_least)
        self._by_reduction = {self._reduction(at_least): self.first}

    def read(self, at_least: int) -> Picture:
        """The same as `decode.read` gives."""
        reduction = self._reduction(at_least)
        if reduction not in self._by_reduction:
            self._by_reduction[reduction] = read(self._source, at_least)
        return self._by_reduction[reduction]

    def _reduction(self, at_least: int | None) -> int:
        file = self.first.opened
        if not at_least or file is None or file.format not in REDUCIBLE_FORMATS:
            return 1
        return next((each for each in REDUCTIONS if each * at_least <= min(self.first.full_size)), 1)
