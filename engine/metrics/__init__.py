"""Turns predictions into figures.

A new figure is a property of `Score` if the predicted labels give it, or of `Result` if it needs probabilities too.
The class's `to_json` puts a figure into every report, and `runs/words.py` puts it into a sentence.
"""
