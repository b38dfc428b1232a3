"""Print the figures of docs/simulator.md.

Run: AGENTREPLAY_REFERENCE=FOLDER python -m benchmarks.accuracy
"""

import statistics
import sys
from collections import Counter

from tests.reference import measures


def share(outcomes):
    outcomes = list(outcomes)
    return f"{sum(outcomes)} of {len(outcomes)}"


def agreement(pairs, points):
    gaps = [abs(pair.gap) for pair in pairs]
    within = share(gap <= points for gap in gaps)
    return f"{within} within {points} points, median {statistics.median(gaps):.2f}, worst {max(gaps):.1f}"


def other_apis():
    """Recordings often start warm, so only requests for which a hit is simulated can be judged."""
    pairs = list(measures.pairs("totals"))
    for api in ("openai", "bedrock.converse"):
        own = [pair for pair in pairs if pair.truth["api"].startswith(api)]
        hits = [pair for pair in own if pair.simulated.read_tokens]
        both = [pair for pair in hits if pair.reported.read]
        unforeseen = share(bool(pair.reported.read) for pair in own if not pair.simulated.read_tokens)
        print(f"{api}: the provider hit on {len(both)} of {len(hits)} simulated hits; {agreement(both, 5)}")
        print(f"{api}: it also hit on {unforeseen} simulated misses")


def estimator():
    samples = measures.token_samples(held_out=True)
    long = [sample for sample in samples if sample["total_input_tokens"] >= 1024]
    fitted = measures.token_samples(held_out=False)
    for name, chosen in (("fitted", fitted), ("held out", samples), ("held out, 1,024 tokens or more", long)):
        deciles = statistics.quantiles(measures.token_errors(chosen), n=10)
        print(
            f"token estimate, {name} ({len(chosen)}): median error {deciles[4]:.1%}, 90th percentile {deciles[8]:.1%}"
        )


def main():
    if not measures.FOLDER:
        sys.exit("set AGENTREPLAY_REFERENCE to the folder of the reference data")
    print("cases with the expected verdict:", share(expected == given for _, expected, given in measures.cases()))
    usages = list(measures.usages())
    print("recordings whose usage is read exactly:", share(truth == found for _, truth, found in usages))
    print("Claude, from totals:", agreement(measures.scored("totals"), 2))
    print("Claude, with no usage:", agreement(measures.scored("nothing"), 5))
    other_apis()
    estimator()
    runs = [measures.check(measures.RECORDINGS / name) for name, _, _ in usages]
    errors = Counter(error.rule for run in runs for error in run.errors)
    print(f"recordings that fail: {share(not run.passed for run in runs)}; errors: {dict(errors.most_common())}")


if __name__ == "__main__":
    main()
