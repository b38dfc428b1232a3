"""The wall clock that a test sees."""
