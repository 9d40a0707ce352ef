"""The seal: the only package that writes splits and the ledger, and that releases test images to a model.

`splitting.open_dataset` gives each image its split, `evaluation.evaluate_once` scores the test and records the look,
and `sealed.SealedImages` tells `predict` what to withhold.
"""
