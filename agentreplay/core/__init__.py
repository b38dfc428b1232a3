"""The analysis, on plain values: place each request, measure its loss, explain the loss, and decide."""
