"""Our cassette format, and readers for the recordings that people already have."""
