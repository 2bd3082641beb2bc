"""Whether a file that lacks its last newline was cut off within a number."""

import re

from codep_cli.reading.summaries import starts_as_summary
from codep_cli.reading.typed_rows import Rows

_FEWEST_ROWS, _MOST_ROWS = 10, 100
_NUMBER = re.compile(rb"-?([0-9]+)(?:[.,]([0-9]*))?")


def is_cut_short(rows: Rows) -> bool:
    """Whether the last cell lacks digits that the cells above it all have."""
    data, separator = rows.content.data, rows.separator.encode()
    if data[-1:] not in b"0123456789.,":
        return False
    numbers: list[re.Match[bytes]] = []
    end = len(data)
    for _ in range(_MOST_ROWS):
        start = max(data.rfind(b"\n", rows.start, end) + 1, rows.start)
        line, end = data[start:end], start - 1
        number = _NUMBER.fullmatch(line.rpartition(separator)[2].strip())
        label = line.partition(separator)[0].decode(errors="replace")
        if not numbers and (not number or starts_as_summary(label)):
            return False
        numbers += [number] if number else []
        if start == rows.start:
            break
    (whole, decimals), *above = (number.groups(b"") for number in numbers)
    if len(above) < _FEWEST_ROWS:
        return False
    # A writer that keeps trailing zeros gives every number the same places.
    places = {len(own) for _, own in above}
    is_padded = len(places) == 1 and any(own.endswith(b"0") for _, own in above)
    lacks_places = is_padded and len(decimals) < min(places)
    lacks_digits = not decimals and 0 < 5 * float(whole) < min(float(own) for own, _ in above)
    return lacks_places or lacks_digits
