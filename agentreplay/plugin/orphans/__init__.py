"""Cassettes and snapshots that have lost their tests.

A recording cost money, so a file is deleted only if this run has shown that nothing uses it. Any other is listed.
"""
