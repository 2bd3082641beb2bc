"""`--fill`: which policies each field's gaps go through, in order."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from codep_cli.errors import UsageError, suggest
from codep_cli.features.choices import FILLS
from codep_cli.features.panel import NO_ROW, Field, Panel

NO_LEVEL = -1  # the code of a categorical value that sets none of the field's columns
CARRYING = ("ffill", "bfill")


class Policy(NamedTuple):
    name: str
    fields: frozenset[str]
    constant: str = ""
    reach: int | None = None  # in dates

    def value(self, field: Field) -> float:
        """What `zero` or `constant` puts in a gap."""
        if field.kind == "category":
            return field.labels.get(self.constant, NO_LEVEL)
        return float(self.constant or 0)


def plan_fills(panel: Panel, entries: Sequence[str]) -> list[Policy]:
    """A field that no entry names gets the bare policies that suit it; without any, `auto`."""
    parsed = [_parse(entry, panel) for entry in entries]
    if all(policy.fields for policy in parsed):
        parsed.append(Policy("auto", frozenset()))
    rest = panel.fields.keys() - {name for policy in parsed for name in policy.fields}
    return [
        policy._replace(
            fields=policy.fields or frozenset(x for x in rest if not _objection(policy, x, panel))
        )
        for policy in parsed
    ]


def with_filled_levels(panel: Panel, policies: Sequence[Policy]) -> Panel:
    """Add the level that `constant:V` gives to the gaps of a categorical field."""
    fields = dict(panel.fields)
    for policy in policies:
        for field in [fields[name] for name in policy.fields if policy.constant]:
            if field.kind == "category" and _has_gaps(field, panel):
                levels = {policy.constant: len(field.labels), **field.labels}
                fields[field.name] = replace(field, labels=dict(sorted(levels.items())))
    return replace(panel, fields=fields)


def _has_gaps(field: Field, panel: Panel) -> bool:
    table = panel.tables[field.table]
    lacks_rows = (panel.present(slice(None)) & (table.rows == NO_ROW)).any()
    return bool(lacks_rows or np.isnan(table.values[0, :, field.columns[0]]).any())


def _parse(entry: str, panel: Panel) -> Policy:
    # A field's name may hold `=`, and so may a constant.
    splits = [(entry[:at], entry[at + 1 :]) for at, sign in enumerate(entry) if sign == "="]
    name, text = next((split for split in splits if split[0] in panel.fields), ("", entry))
    word, _, constant = text.partition(":")
    if word.strip().lower() == "constant":
        if not constant:
            raise UsageError(f"--fill {entry}: give the value, as in constant:0.")
        policy = Policy("constant", frozenset(), constant)
    elif splits and not name:
        unknown = splits[0][0]
        raise UsageError(f"--fill: there is no field {unknown!r}.{suggest(unknown, panel.fields)}")
    else:
        choice = FILLS.parse(text)
        policy = Policy(choice.name, frozenset(), reach=int(choice.number(0)) or None)
    if name and (objection := _objection(policy, name, panel)):
        raise UsageError(f"--fill {entry}: {name!r} {objection}.")
    return policy._replace(fields=frozenset([name] if name else []))


def _objection(policy: Policy, name: str, panel: Panel) -> str | None:
    field = panel.fields[name]
    if policy.name in CARRYING and not panel.tables[field.table].dated:
        return "has no dates to carry a value between"
    if policy.name in ("mean", "median") and field.kind == "category":
        return f"is categorical, and has no {policy.name}"
    if policy.constant and field.kind != "category" and not _is_number(policy.constant):
        return "holds numbers, so its constant must be one"
    return None


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
