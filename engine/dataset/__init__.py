"""Turns a folder into labelled, grouped rows. It writes only caches; `holdout` gives the rows their splits."""
