"""The analysis, on plain values: prompt, conversations, simulation, findings, verdict."""
