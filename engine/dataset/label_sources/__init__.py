"""One module for each place where labels can be. Each returns `LabelledFiles`, and `dataset/scan.py` calls it."""
