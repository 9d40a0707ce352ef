"""Turns predictions into figures.

A new figure is a property of `Score` if the predicted labels give it, or of `Result` if it needs the confidence too.
That class's `to_json` puts it into every report, and `runs/words.py` puts it into a sentence.
"""
