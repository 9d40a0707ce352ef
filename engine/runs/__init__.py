"""Stores, follows and reports runs. It never imports `learn`; `jobs` joins the two."""
