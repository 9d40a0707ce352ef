"""One module for each place where labels can be. Each returns `LabelledFiles`, and `readings.py` chooses one."""
