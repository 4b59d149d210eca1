"""CSV files in which users' text stays text."""

import csv
import io
import re
from collections.abc import Mapping, Sequence

# A spreadsheet starts a formula with one of = + - @. In many countries it also starts a cell after a semicolon.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])")


def encode_csv(records: Sequence[Mapping[str, object]]) -> bytes:
    """A row for each record, under the first one's keys."""
    text = io.StringIO()
    for row in (records[0], *(record.values() for record in records)):
        csv.writer(text).writerow(_FORMULA.sub(r"\1'", cell) if isinstance(cell, str) else cell for cell in row)
    # Excel takes a CSV for UTF-8 only if it starts with a byte order mark.
    return text.getvalue().encode("utf-8-sig", errors="replace")
