"""Rates and availability in words, for the terminal and the page."""

import math

from reports.phrases import counted
from reports.reliability import Availability, Rate, RepeatHost, RepeatPart


def number(value: float) -> str:
    """Write a number with two significant digits, and never with an exponent."""
    decimals = max(0, 1 - math.floor(math.log10(value))) if value else 0
    return f"{value:,.{decimals}f}"


def rate(row: Rate) -> str:
    if row.annual_rate is None or row.low is None or row.high is None:
        return "too little data"
    return f"{number(row.annual_rate)} ({number(row.low)} to {number(row.high)})"


def days(length: float | None) -> str:
    return "" if length is None else f"{length:.1f} days"


def availability(row: Availability) -> str:
    """Describe availability, such as "hosts answered on 98 of 100 nights (98.00%); 1 outage"."""
    text = f"hosts answered on {row.answered:,} of {row.nights:,} nights"
    # The share is rounded down, so that it is 100% only if no night was missed.
    text += f" ({row.answered * 10_000 // row.nights / 100:.2f}%); {counted(row.outages, 'outage')}"
    if row.median_outage_days is not None:
        text += f", with a median length of {days(row.median_outage_days)}"
    return text


def troubles(row: RepeatHost) -> str:
    return f"{counted(row.failures, 'failure')}, {counted(row.outages, 'outage')}"


def repeats(row: RepeatPart) -> str:
    return f"{counted(row.failures, 'failure')}: {row.causes}"
