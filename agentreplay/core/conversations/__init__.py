"""Settling each request's place: which one it follows, and whether it extends, forks, cuts or repeats it."""
