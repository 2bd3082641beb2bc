"""Finding a name among those of columns or series."""

from collections.abc import Sequence


def position_of(name: str | None, names: Sequence[str]) -> int | None:
    """In any letter case, if that leaves no doubt."""
    for spell in (str, str.casefold) if name is not None else ():
        wanted = spell(str(name))
        found = [i for i, own in enumerate(names) if spell(own) == wanted]
        if len(found) == 1:
            return found[0]
    return None


def first_twins(names: Sequence[str]) -> tuple[int, int] | None:
    """The positions of the first name that comes twice. Empty ones do not count."""
    seen: dict[str, int] = {}
    for position, name in enumerate(names if len(set(names)) < len(names) else ()):
        if name and seen.setdefault(name, position) != position:
            return seen[name], position
    return None
