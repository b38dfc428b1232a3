"""The fake model, which answers with no key, and the stretching of a test into a long session."""
