"""Joins `learn` to stored runs: the worker, and all later work on a run's model. `train.py` is the main path."""
