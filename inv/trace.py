"""Where values came from, laid out for `inv explain`."""

import re
from collections import defaultdict
from collections.abc import Sequence

from collector.facts import Fact
from collector.text import one_line
from reports import phrases, when
from reports.explain import Clue, Explanation


def print_explanations(field: str, fact: Fact, explanations: Sequence[Explanation]) -> None:
    print(f"{field}: {fact.help}" + (f"\nformula: {fact.formula}" if fact.formula else ""))
    for each in explanations:
        place = " ".join(filter(None, (each.component, each.part)))
        print()
        print(one_line(f"{place}  {phrases.value(field, each.value)}  (read {when.local(each.read_at)})"))
        if each.evidence:
            _print_evidence(each.evidence)
        else:
            print("  the capture has nothing on it" + _advice(fact))


def _print_evidence(evidence: Sequence[Clue]) -> None:
    # Hundreds of caches, or of CPUs, say the same.
    sources = defaultdict(list)
    for clue in evidence:
        sources[clue.text if clue.text is not None else f"({clue.problem})"].append(clue.source)
    for text, paths in sources.items():
        print("  " + one_line(paths[0]) + (f" and {len(paths) - 1} more" if paths[1:] else ""))
        for line in text.split("\n"):
            print("    " + _escaped(line))


def _escaped(line: str) -> str:
    """This is raw text, so what a terminal would act on is shown as an escape rather than dropped."""
    return "".join(char if char.isprintable() or char == "\t" else ascii(char)[1:-1] for char in line)


def _advice(fact: Fact) -> str:
    if "rdc" in fact.source:
        return "; it needs a scan --with counters"
    return "; it needs a scan --with runtime" if re.search("hsa_|rsmi_", fact.source) else ""
