"""Turns predictions into figures.

A new figure is a property of `Score` if the predicted labels give it, or of `Result` if it needs the confidence too.
One that needs every class's probability, such as AUC, first needs a new stored column in `Predictions`.
The class's `to_json` puts a figure into every report, and `runs/words.py` puts it into a sentence.
"""
