"""Short labels for long names, which still tell the names apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from os.path import commonprefix

LONGEST_LABEL = 60

_WORD = re.compile(r"\w+")


def short(text: str, most: int = LONGEST_LABEL) -> str:
    """Names that share a beginning often differ at the end, so the middle goes."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def labels_of(names: Iterable[str], most: int = LONGEST_LABEL) -> dict[str, str]:
    """A label for each name, and no two the same."""
    alike = defaultdict(list)
    for name in dict.fromkeys(names):
        alike[short(name, most)].append(name)
    labels: dict[str, str] = {}
    for label, group in alike.items():
        labels |= _where_they_differ(group, most) if len(group) > 1 else {group[0]: label}
    counts, seen = Counter(labels.values()), Counter[str]()
    for name, label in labels.items():
        if counts[label] > 1:
            seen[label] += 1
            labels[name] = f"{label} ({seen[label]})"
    return labels


def _where_they_differ(names: list[str], most: int) -> dict[str, str]:
    """Their common beginning in brief, and the words that differ with a little before them."""
    first, shared = names[0], len(_shared_start(names))
    words = list(_WORD.finditer(first))
    head = max((x.end() for x in words if x.end() <= most // 4), default=most // 4)
    starts = (x.start() for x in words if shared - most // 6 <= x.start() <= shared)
    start = max(head, min(starts, default=shared - most // 6))
    ending = _shared_start([name[start:][::-1] for name in names])[::-1]
    rest_of_word = _WORD.match(ending)
    tail = len(ending) - min(rest_of_word.end() if rest_of_word else 0, most // 6)
    return {
        name: f"{name[:head]}…{short(name[start : len(name) - tail], most - head - 2)}"
        + "…" * bool(tail)
        for name in names
    }


def _shared_start(texts: list[str]) -> str:
    return commonprefix(texts)  # noqa: RUF071 (these are no paths)
