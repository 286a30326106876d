"""Saving and loading results."""

__all__: list[str] = []
