"""`python -m imgtui.tui`, which is how torchrun starts imgtui."""

from imgtui.tui.cli.main import main

main()
