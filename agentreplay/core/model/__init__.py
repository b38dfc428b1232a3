"""The values that the analysis takes and gives: prompts, calls, cache policies, findings and verdicts."""
