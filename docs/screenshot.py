"""Remake the README's picture from a real run on the stand-in: python docs/screenshot.py"""

import asyncio
import os
import re
import tempfile
from pathlib import Path

from imgtui import engine
from imgtui.tui.app import Dashboard
from imgtui.tui.standin import standin_folder


async def take() -> str:
    engine.evaluate_test(engine.train(standin_folder(), name="first"), confirm=True)
    dashboard = Dashboard(standin_folder())
    async with dashboard.run_test(size=(104, 32)) as pilot:
        await pilot.pause(2)
        await pilot.press("4")
        await pilot.pause(2)
        return dashboard.export_screenshot(simplify=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["IMGTUI_HOME"] = home
        # Without its web fonts, the picture loads nothing from anywhere.
        picture = re.sub(r"@font-face \{.*?\}", "", asyncio.run(take()), flags=re.DOTALL)
    Path(__file__).with_name("report.svg").write_text(picture, encoding="utf-8")
