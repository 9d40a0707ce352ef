"""The engine's one door: all that `tui` may import, and what `imgtui.engine` offers to Python programs.

It is split by topic, so that `--help` and the first frame import only `basics` and `settings`. Importing it never
imports torch: the functions that need it load it when they are called.
"""
