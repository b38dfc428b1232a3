"""Taking hold of a test's HTTP calls, credentials and clock."""
