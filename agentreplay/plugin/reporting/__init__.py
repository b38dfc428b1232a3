"""Making pytest's own reports carry the results and agree with the verdict."""
