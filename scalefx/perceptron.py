"""The mistake-driven learner."""

__all__: list[str] = []
