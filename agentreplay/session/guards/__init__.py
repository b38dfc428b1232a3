"""Model calls that no test can answer or check: outside a test, after it, or in a child process."""
