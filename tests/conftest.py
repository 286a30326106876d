import contextlib

import jax
import pytest


@pytest.fixture
def compilations():
    """A context manager that collects one entry for each XLA compilation within it."""

    @contextlib.contextmanager
    def collect():
        seen = []

        def listen(event, seconds, **details):
            if event.endswith("backend_compile_duration"):
                seen.append(details)

        jax.monitoring.register_event_duration_secs_listener(listen)
        try:
            yield seen
        finally:
            jax.monitoring.unregister_event_duration_listener(listen)

    return collect
