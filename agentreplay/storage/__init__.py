"""The files that agentreplay keeps: cassettes and snapshots."""
