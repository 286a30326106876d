"""Scalers: frozen configs whose fit returns a stats pytree."""

__all__: list[str] = []
