"""Placeholder credentials, so that clients start without real ones and a replayed test can spend none."""
