"""Findings and benchmarks, on the public API."""
