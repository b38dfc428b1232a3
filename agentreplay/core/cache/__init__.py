"""Measuring: what a simulated cache read of each request, and what it could have read."""
