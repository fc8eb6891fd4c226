"""Checks a row of `compare --json` against scipy. It reads the runs and the row from a file."""

import json
import sys
from itertools import combinations

import numpy as np
from scipy import stats

NUDGE = 1 + 1e-9


def check_pairs(base, head, row, error_rate):
    ratios = head / base
    interval = stats.quantile_test(ratios).confidence_interval(1 - error_rate)
    expected = [np.exp(np.median(np.log(ratios))), interval.low, interval.high]
    found = np.array([row["ratio"], row["low"], row["high"]], dtype=float)
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def check_equal_groups(base, head, row, error_rate):
    """The interval is the set of ratios that Mood's test does not reject."""

    def is_rejected(ratio):
        table = stats.median_test(base, head / ratio).table
        return stats.fisher_exact(table).pvalue <= error_rate

    if row["low"] is None:
        assert not is_rejected(1e6)
        return
    assert is_rejected(row["low"] / NUDGE) and not is_rejected(row["low"] * NUDGE)
    assert is_rejected(row["high"] * NUDGE) and not is_rejected(row["high"] / NUDGE)


def check_unequal_groups(base, head, row, error_rate):
    """The low end is one head run over one base run. If nothing has changed, every order of the
    runs is as likely, and only a few of those orders may put that head run above that base run."""
    quotients = np.sort(head)[:, None] / np.sort(base)[None, :]
    [[head_rank, base_rank]] = np.argwhere(np.isclose(quotients, row["low"], rtol=1e-12, atol=0))
    places = range(len(base) + len(head))
    misses = [
        heads[head_rank] > [place for place in places if place not in heads][base_rank]
        for heads in combinations(places, len(head))
    ]
    assert error_rate / 20 < 2 * np.mean(misses) <= error_rate


def main():
    with open(sys.argv[1]) as file:
        cases = json.load(file)
    for case in cases:
        base, head = np.array(case["base"]), np.array(case["head"])
        if case["paired"]:
            check = check_pairs
        else:
            ratio = np.exp(np.median(np.log(head)) - np.median(np.log(base)))
            np.testing.assert_allclose(case["row"]["ratio"], ratio, rtol=1e-12)
            check = check_equal_groups if len(base) == len(head) else check_unequal_groups
        check(base, head, case["row"], case["errorRate"])
    print(f"{len(cases)} rows agree")


main()
