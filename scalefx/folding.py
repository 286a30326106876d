"""Moving a scaler into a model's first layer."""

__all__: list[str] = []
