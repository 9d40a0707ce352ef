"""Remake the README's picture from a real run: xvfb-run -s "-screen 0 1600x1200x24" python docs/screenshot.py CLOTHING

It needs xterm, xdotool and ImageMagick.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from imgtui import engine

IMGTUI = str(Path(sys.executable).with_name("imgtui"))
XTERM_WITH_SIXEL = ["xterm", "-ti", "vt340", "-xrm", "*numColorRegisters: 1024", "-tn", "xterm-256color"]
LOOKS = ["-fa", "DejaVu Sans Mono", "-fs", "11", "-geometry", "110x24+0+0"]
SECONDS_TO_DRAW = 3


def take(picture: Path) -> None:
    """Screen 3 opens with the cursor on the commonest mistake."""
    with subprocess.Popen([*XTERM_WITH_SIXEL, *LOOKS, "-e", IMGTUI, "attach", "last"]) as xterm:
        search = ["xdotool", "search", "--sync", "--onlyvisible", "--pid", str(xterm.pid)]
        window = subprocess.check_output(search, text=True).split()[0]
        subprocess.run(["xdotool", "windowfocus", window], check=True)
        for key in ("3", "Return"):
            time.sleep(SECONDS_TO_DRAW)
            subprocess.run(["xdotool", "key", key], check=True)
        time.sleep(SECONDS_TO_DRAW)
        subprocess.run(["import", "-window", window, "-strip", picture], check=True)
        xterm.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ |= {"IMGTUI_HOME": home, "COLORTERM": "truecolor", "LANG": "C.UTF-8"}
        engine.train(sys.argv[1], name="clothing")
        take(Path(__file__).with_name("mistakes.png"))
