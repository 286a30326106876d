"""The geometry of data, and what it means for gradient descent."""

__all__: list[str] = []
