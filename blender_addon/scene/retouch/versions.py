"""A few masks of one avatar to switch between, each with its retouching, its shape and its verdicts."""

from itertools import count
from typing import Any

from ...errors import AddonError
from ..avatar import reshaping
from ..avatar.avatar import AMOUNT, RECIPE, RETOUCHING, SOURCE, Avatar
from ..data import attributes, blob_store
from ..nodes import modifiers
from ..verdicts import verdict_store, verdicts
from ..verdicts.verdict_store import ON_MESH, VERSIONS
from ..verdicts.verdicts import Verdict
from . import retouching

MOST = 4  # that the artist keeps
PREVIOUS = "Previous"  # one more: the last mask that would otherwise have been lost

_PROPERTIES = (RECIPE, RETOUCHING, AMOUNT)


def listed(avatar: Avatar) -> list[tuple[str, bool, Verdict | None]]:
    """Each one's name, whether the avatar has it now, and what its last checks found."""
    entries = _entries(avatar)
    present = avatar.fingerprint() if entries else ""
    return [(each["name"], each["colours"] == present, _last_verdict(each)) for each in entries]


def keep(avatar: Avatar, name: str = "") -> str:
    if not retouching.has_mask(avatar):
        raise AddonError("Mask the avatar first.")
    present = avatar.fingerprint()
    entries = [each for each in _entries(avatar) if (each["name"], each["colours"]) != (PREVIOUS, present)]
    taken = [each["name"] for each in entries if each["name"] != PREVIOUS]
    if same := [each["name"] for each in entries if each["colours"] == present]:
        raise AddonError(f"This mask is already kept, as {same[0]}.")
    if len(taken) >= MOST:
        raise AddonError(f"An avatar keeps up to {MOST} versions. Remove one first.")
    if name in (*taken, PREVIOUS):
        raise AddonError(f"The name {name} is taken. Choose another.")
    name = name or next(each for number in count(1) if (each := f"Version {number}") not in taken)
    _put(avatar, [*entries, _snapshot(avatar, name)])
    return name


def keep_previous(avatar: Avatar) -> None:
    """Call it before replacing the mask."""
    entries = _entries(avatar)
    if retouching.has_mask(avatar) and avatar.fingerprint() not in [each["colours"] for each in entries]:
        _put(avatar, [*(each for each in entries if each["name"] != PREVIOUS), _snapshot(avatar, PREVIOUS)], tidy=False)


def use(avatar: Avatar, name: str) -> None:
    entry, mesh = _named(avatar, name), avatar.mesh
    if not (entry["arrays"] and entry["source"]):
        raise AddonError(f"The data of {name} was deleted from this file. Remove that version.")
    arrays, is_other_shape = blob_store.read_arrays(entry["arrays"]), entry["shape"] != avatar.shape
    shape = reshaping.from_snapshot(avatar, arrays, blob_store.read_bytes(entry["source"])) if is_other_shape else None
    keep_previous(avatar)
    for key in _PROPERTIES:
        mesh.pop(key, None)
    for key, value in entry["properties"].items():
        mesh[key] = value
    # A pass on other colours may since have been overturned, while another version was in use.
    own = [each for each in verdicts.decode(entry["verdicts"]) if each.found_leak or each.colours == entry["colours"]]
    mesh[ON_MESH] = verdicts.encode(own)
    attributes.write(mesh, attributes.COLOUR, "FLOAT_VECTOR", arrays["colours"])
    if shape:
        reshaping.set_shape(avatar, shape)
    modifiers.show(avatar.root, "MASKED")
    blob_store.remove_unused()


def remove(avatar: Avatar, name: str) -> None:
    entry = _named(avatar, name)
    _put(avatar, [each for each in _entries(avatar) if each["name"] != entry["name"]])


def _entries(avatar: Avatar) -> list[dict[str, Any]]:
    return [each.to_dict() for each in avatar.mesh.get(VERSIONS, ())]


def _named(avatar: Avatar, name: str) -> dict[str, Any]:
    for entry in _entries(avatar):
        if entry["name"] == name:
            return entry
    raise AddonError(f"{avatar.name} has no version named {name}.")


def _put(avatar: Avatar, entries: list[dict[str, Any]], tidy: bool = True) -> None:
    avatar.mesh.pop(VERSIONS, None)
    if entries:
        avatar.mesh[VERSIONS] = entries
    if tidy:
        blob_store.remove_unused()


def _snapshot(avatar: Avatar, name: str) -> dict[str, Any]:
    mesh, arrays = avatar.mesh, reshaping.snapshot(avatar) | {"colours": avatar.colours()[1]}
    return {
        "name": name,
        "colours": avatar.fingerprint(),
        "shape": avatar.shape,
        "verdicts": verdicts.encode(verdict_store.read(avatar)),
        "properties": {key: mesh[key] for key in _PROPERTIES if key in mesh},
        "arrays": blob_store.of_arrays(f"{mesh.name} version", arrays),
        "source": mesh[SOURCE],
    }


def _last_verdict(entry: dict[str, Any]) -> Verdict | None:
    return verdicts.leading([each for each in verdicts.decode(entry["verdicts"]) if each.colours == entry["colours"]])
