"""Intercepting a test's HTTP calls, credentials and clock."""
