"""Each public entry timed beside its fastest peer."""
