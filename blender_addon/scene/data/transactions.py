"""Makes datablocks in short steps, and removes them again if the steps do not finish or leave them unused."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import bpy

from ...client.steps import Steps

_KINDS = ("objects", "meshes", "armatures", "actions", "texts", "node_groups", "materials")

_Outcome = TypeVar("_Outcome")


def all_or_nothing(start: Callable[[], Steps[_Outcome]]) -> Steps[_Outcome]:
    """Runs the steps, and removes what they made if they do not finish. After an undo, they start again."""
    was_undone = False

    def note_undo(*_: object) -> None:
        nonlocal was_undone
        was_undone = True

    undo_events = (bpy.app.handlers.undo_post, bpy.app.handlers.redo_post)
    for handlers in undo_events:
        handlers.append(note_undo)
    steps = start()
    made: set[int] = set()
    try:
        while True:
            try:
                with _noting_new(made):
                    next(steps)
            except StopIteration as end:
                made.clear()
                return end.value
            yield None
            if was_undone:
                was_undone = False
                _remove(made)
                steps = start()
    finally:
        _remove(made)
        for handlers in undo_events:
            if note_undo in handlers:  # loading a file clears them
                handlers.remove(note_undo)


def with_prebuilt(builders: Iterable[Callable[[], object]], steps: Steps[_Outcome]) -> Steps[_Outcome]:
    """Takes the first of the steps, which starts a job, then calls one builder a step, and then takes the others.

    At the end it removes what was built and is still unused.
    """
    made: set[int] = set()
    try:
        yield next(steps)
        for build in builders:
            with _noting_new(made):
                build()
            yield None
        return (yield from steps)
    finally:
        steps.close()
        # Removing one datablock may leave another unused.
        while unused := {uid for uid, block in _datablocks().items() if uid in made and not block.users}:
            _remove(unused)


@contextmanager
def _noting_new(uids: set[int]) -> Iterator[None]:
    """Adds the session_uid of each datablock that is made meanwhile to the set."""
    before = _datablocks().keys()
    try:
        yield
    finally:
        uids.update(_datablocks().keys() - before)


def _datablocks() -> dict[int, bpy.types.ID]:
    return {block.session_uid: block for kind in _KINDS for block in getattr(bpy.data, kind)}


def _remove(uids: set[int]) -> None:
    if uids:
        bpy.data.batch_remove([block for uid, block in _datablocks().items() if uid in uids])
