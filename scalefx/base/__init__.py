"""Pytrees, input checks, tables and files: what every other layer stands on."""
