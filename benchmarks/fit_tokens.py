"""Fit the token estimator's weights on the half of the reference data that `accuracy.py` does not score.

Run: AGENTREPLAY_REFERENCE=FOLDER python -m benchmarks.fit_tokens
"""

import math
from unittest.mock import patch

from agentreplay.providers import tokens
from tests.reference import measures

NAMES = list(tokens.WEIGHTS)


def estimates(samples, weights):
    with patch.dict(tokens.WEIGHTS, dict.fromkeys(NAMES, 0) | weights):
        return [measures.prompt_of(sample).estimated_total for sample in samples]


def fit(samples):
    """Coordinate descent on the absolute log error, which an edited recording cannot drag far."""
    # An estimate is linear in the weights, so it is enough to measure each one's effect once.
    ones = dict.fromkeys(NAMES, 1.0)
    start = estimates(samples, ones)
    slopes = {name: [b - a for a, b in zip(start, estimates(samples, ones | {name: 2}), strict=True)] for name in NAMES}

    def loss(weights):
        return sum(
            abs(math.log((start[at] + sum(slopes[n][at] * (weights[n] - 1) for n in NAMES)) / s["total_input_tokens"]))
            for at, s in enumerate(samples)
        )

    best = ones
    for step in (0.5, 0.1, 0.01):
        while True:
            near = [best | {name: max(best[name] + change, 0)} for name in NAMES for change in (step, -step)]
            if loss(better := min(near, key=loss)) >= loss(best):
                break
            best = better
    return {name: round(weight, 2) for name, weight in best.items()}


if __name__ == "__main__":
    print("WEIGHTS =", fit(measures.token_samples(held_out=False)))
