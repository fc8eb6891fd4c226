"""Checks a row of `compare --json` against scipy. It reads the runs and the row from a file."""

import json
import sys

import numpy as np
from scipy import stats


def check_pairs(base, head, row, error_rate):
    ratios = head / base
    interval = stats.quantile_test(ratios).confidence_interval(1 - error_rate)
    expected = [np.exp(np.median(np.log(ratios))), interval.low, interval.high]
    found = np.array([row["ratio"], row["low"], row["high"]], dtype=float)
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def check_groups(base, head, row, error_rate):
    """Each side's median has an interval of its own, and the two share the error rate."""
    of_base, of_head = (
        stats.quantile_test(runs).confidence_interval(1 - error_rate / 2) for runs in (base, head)
    )
    ratio = np.exp(np.median(np.log(head)) - np.median(np.log(base)))
    expected = [ratio, of_head.low / of_base.high, of_head.high / of_base.low]
    found = np.array([row["ratio"], row["low"], row["high"]], dtype=float)
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def main():
    with open(sys.argv[1]) as file:
        cases = json.load(file)
    for case in cases:
        base, head = np.array(case["base"]), np.array(case["head"])
        check = check_pairs if case["paired"] else check_groups
        check(base, head, case["row"], case["errorRate"])
    print(f"{len(cases)} rows agree")


main()
