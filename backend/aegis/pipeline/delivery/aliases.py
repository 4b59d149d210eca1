"""The names under which avatars are handed on, and the private key that leads back to their sources."""

import csv
import re
import secrets
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple

from aegis.files.access import parsing, write_atomically
from aegis.files.spreadsheet import encode_csv
from aegis.files.user_folders import data_folder

KEY_NAME = "delivery-key.csv"

_ALIAS = re.compile(r"avatar-[0-9a-f]{8}")


class KeyRow(NamedTuple):
    alias: str
    name: str
    sources: Sequence[str]


def new_alias() -> str:
    """It is random, so it tells nothing of the source, nor of its place in a batch."""
    return f"avatar-{secrets.token_hex(4)}"


def is_alias(name: object) -> bool:
    return isinstance(name, str) and bool(_ALIAS.fullmatch(name))


def users_key() -> Path:
    """The key of the avatars that Blender has given an alias on this computer."""
    return data_folder() / KEY_NAME


def note_alias(known: object, name: str, sources: Sequence[str]) -> KeyRow:
    """The row of the user's key for the `known` alias, or for a new one. It is added if the key lacks it."""
    alias = str(known) if is_alias(known) else new_alias()
    key = users_key()
    rows: list[dict[str, str]] = []
    if key.exists():
        with parsing(key, "the key to the aliases"), key.open(encoding="utf-8-sig", newline="") as file:
            rows += csv.DictReader(file)
    for row in rows:
        if row.get("alias") == alias:
            return KeyRow(alias, row.get("avatar") or "", (row.get("source") or "").split("; "))
    rows.append({"alias": alias, "avatar": name, "source": "; ".join(sources), "date": date.today().isoformat()})
    write_atomically({key: encode_csv(rows)})
    return KeyRow(alias, name, sources)
