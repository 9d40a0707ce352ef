"""Metrics, intervals, comparisons and the ledger of test looks. No torch."""
