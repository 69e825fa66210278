"""Where values came from, laid out for `inv explain`."""

import re
from collections import defaultdict
from collections.abc import Sequence

from collector.schema import Fact
from collector.text import one_line
from reports import phrases
from reports.lookups.explain import Excerpt, Explanation
from reports.selection import when


def print_explanations(field: str, fact: Fact, explanations: Sequence[Explanation]) -> None:
    """Print a field's meaning, and each of its values with the evidence. Equal devices are shown once."""
    print(f"{field}: {fact.help}")
    if fact.formula:
        print(f"formula: {fact.formula}")
    groups = defaultdict(list)
    for explanation in explanations:
        texts = frozenset((excerpt.text, excerpt.problem) for excerpt in explanation.evidence)
        groups[explanation.value, explanation.read_at, texts].append(explanation)
    for (value, read_at, _), members in groups.items():
        places = [" ".join(filter(None, (member.component, member.part))) for member in members]
        heading = f"{_first_and_count(places)}  {phrases.value(field, value)}  (read {when.local(read_at)})"
        print()
        print(one_line(heading))
        evidence = [excerpt for member in members for excerpt in member.evidence]
        if evidence:
            _print_evidence(list(dict.fromkeys(evidence)))
        else:
            print("  the probe read nothing that gives this value" + _advice(fact))


def _first_and_count(names: Sequence[str]) -> str:
    return names[0] + (f" and {len(names) - 1} more" if names[1:] else "")


def _print_evidence(evidence: Sequence[Excerpt]) -> None:
    """Print the raw text that a value was read from, below the path of its file."""
    # Group the paths by their text, because hundreds of caches or CPUs may have the same.
    sources = defaultdict(list)
    for excerpt in evidence:
        sources[excerpt.text if excerpt.text is not None else f"({excerpt.problem})"].append(excerpt.source)
    for text, paths in sources.items():
        print("  " + one_line(_first_and_count(paths)))
        for line in text.split("\n"):
            print("    " + _escaped(line))


def _escaped(line: str) -> str:
    """Escape control characters instead of dropping them, so that raw text is shown in full and safely."""
    return "".join(char if char.isprintable() or char == "\t" else ascii(char)[1:-1] for char in line)


def _advice(fact: Fact) -> str:
    """Return which option of `inv scan` is needed to read a field, or an empty text."""
    if "rdc" in fact.read_from:
        return "; it needs a scan --with counters"
    return "; it needs a scan --with runtime" if re.search("hsa_|rsmi_", fact.read_from) else ""
