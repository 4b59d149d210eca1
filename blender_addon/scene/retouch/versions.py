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
    """Each version's name, whether it is in use, and what its last checks found."""
    entries = _entries(avatar)
    present = avatar.fingerprint() if entries else ""
    return [(entry["name"], entry["colours"] == present, _last_verdict(entry)) for entry in entries]


def is_kept(avatar: Avatar) -> bool:
    """Whether the present mask is one that the artist has kept."""
    return any(is_used and name != PREVIOUS for name, is_used, _ in listed(avatar))


def keep(avatar: Avatar, name: str = "") -> str:
    """Keeps the present mask as a version, and returns its name."""
    if not retouching.has_mask(avatar):
        raise AddonError("Protect the avatar first.")
    present = avatar.fingerprint()
    entries = [entry for entry in _entries(avatar) if (entry["name"], entry["colours"]) != (PREVIOUS, present)]
    taken = [entry["name"] for entry in entries if entry["name"] != PREVIOUS]
    same = [entry["name"] for entry in entries if entry["colours"] == present]
    if same:
        raise AddonError(f"This mask is already kept, as {same[0]}.")
    if len(taken) >= MOST:
        raise AddonError(f"An avatar keeps up to {MOST} versions. Remove one first.")
    if name in (*taken, PREVIOUS):
        raise AddonError(f"The name {name} is taken. Choose another.")
    if not name:
        numbered = (f"Version {number}" for number in count(1))
        name = next(candidate for candidate in numbered if candidate not in taken)
    _store(avatar, [*entries, _snapshot(avatar, name)])
    blob_store.remove_unused()
    return name


def keep_previous(avatar: Avatar) -> None:
    """Keeps the mask as Previous, unless it is a version already. Call it before replacing the mask.

    The blobs of the earlier Previous stay for the caller to remove, since it may be about to use them.
    """
    entries = _entries(avatar)
    if not retouching.has_mask(avatar) or avatar.fingerprint() in [entry["colours"] for entry in entries]:
        return
    kept = [entry for entry in entries if entry["name"] != PREVIOUS]
    _store(avatar, [*kept, _snapshot(avatar, PREVIOUS)])


def use(avatar: Avatar, name: str) -> None:
    mesh = avatar.mesh
    entry = _named(avatar, name)
    if not (entry["arrays"] and entry["source"]):
        raise AddonError(f"The data of {name} was deleted from this file. Remove that version.")
    arrays = blob_store.read_arrays(entry["arrays"])
    shape = None
    if entry["shape"] != avatar.shape:
        shape = reshaping.from_snapshot(avatar, arrays, blob_store.read_bytes(entry["source"]))
    keep_previous(avatar)
    for key in _PROPERTIES:
        mesh.pop(key, None)
    for key, value in entry["properties"].items():
        mesh[key] = value
    # A pass on other colours may since have been overturned, while another version was in use.
    stored = verdicts.decode(entry["verdicts"])
    own = [verdict for verdict in stored if verdict.found_leak or verdict.colours == entry["colours"]]
    mesh[ON_MESH] = verdicts.encode(own)
    avatar.write(attributes.COLOUR, "FLOAT_VECTOR", arrays["colours"])
    if shape:
        reshaping.set_shape(avatar, shape, entry["shape"])
    modifiers.show(avatar.root, "MASKED")
    blob_store.remove_unused()


def remove(avatar: Avatar, name: str) -> None:
    removed = _named(avatar, name)
    _store(avatar, [entry for entry in _entries(avatar) if entry["name"] != removed["name"]])
    blob_store.remove_unused()


def _entries(avatar: Avatar) -> list[dict[str, Any]]:
    return [entry.to_dict() for entry in avatar.mesh.get(VERSIONS, ())]


def _named(avatar: Avatar, name: str) -> dict[str, Any]:
    for entry in _entries(avatar):
        if entry["name"] == name:
            return entry
    raise AddonError(f"{avatar.name} has no version named {name}.")


def _store(avatar: Avatar, entries: list[dict[str, Any]]) -> None:
    avatar.mesh.pop(VERSIONS, None)
    if entries:
        avatar.mesh[VERSIONS] = entries


def _snapshot(avatar: Avatar, name: str) -> dict[str, Any]:
    mesh = avatar.mesh
    _, colours = avatar.colours()
    arrays = reshaping.snapshot(avatar) | {"colours": colours}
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
    stored = verdicts.decode(entry["verdicts"])
    return verdicts.leading([verdict for verdict in stored if verdict.colours == entry["colours"]])
