"""Reads, hashes and caches pictures. It knows nothing of labels or splits."""
