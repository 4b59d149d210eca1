"""The fixed views that an optimiser draws from. Each is rendered and its face detected once, without the mask."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice

from aegis.avatar.reshaping import Reshaping
from aegis.core import parallel
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array
from aegis.masking.inputs import MaskInputs
from aegis.recognition.detection.detectors import DETECTION_BATCH, Face
from aegis.recognition.ensemble import Portrait
from aegis.render.crops import CropRenderer
from aegis.render.warp import Warp
from aegis.views.sampling import View

Pool = Iterable[tuple[View, Portrait]]

VIEWS_AT_ONCE = min(8, DETECTION_BATCH)


def training_pool(inputs: MaskInputs, views: Iterator[View], count: int) -> Pool:
    """The user's shots and `count` of the views, with a face detected in each. It tries three times as many at most."""
    count += len(inputs.shots)
    candidates = islice(chain(inputs.shots, _with_and_without_harmonics(views)), 3 * count)
    found = 0
    while batch := parallel.each(_rendered, islice(candidates, min(VIEWS_AT_ONCE, count - found))):
        faces = inputs.detector.detect_unmasked_batch([image for _, image in batch])
        for (view, image), face in zip(batch, faces):
            if face:
                yield view, Portrait(image, face)
                found += 1
    if not found:
        raise InputError(
            Code.NO_FACE, "The detector finds this avatar's face only from straight ahead, so it cannot be masked."
        )


def _with_and_without_harmonics(views: Iterator[View]) -> Iterator[View]:
    """Leaves them out of every second four, since many viewers do. Pools take their kinds of view in turns of four."""
    for number, view in enumerate(views):
        is_plain = number // 4 % 2 and view.gaussians.has_harmonics
        yield replace(view, gaussians=view.gaussians.without_harmonics()) if is_plain else view


def _rendered(view: View) -> tuple[View, Array]:
    return view, view.render()


def with_progress(inputs: MaskInputs, pool: Pool, count: int) -> Pool:
    """The user's shots and `count` further views of the pool."""
    count += len(inputs.shots)
    for done, (view, portrait) in enumerate(islice(pool, count), 1):
        yield view, portrait
        inputs.progress("Preparing views", done, count)


def reshaped_pool(inputs: MaskInputs, pool: Sequence[tuple[View, Face]], reshaping: Reshaping) -> Pool:
    """The same views of the new shape. One in which the detector now misses the face keeps its old landmarks."""
    for start in range(0, len(pool), DETECTION_BATCH):
        batch = pool[start : start + DETECTION_BATCH]
        views = [view.reshaped(reshaping) for view, _ in batch]
        images = parallel.each(View.render, views)
        faces = inputs.detector.detect_unmasked_batch(images)
        for view, image, face, (_, old_face) in zip(views, images, faces, batch):
            yield view, Portrait(image, face or old_face)
        inputs.progress("Drawing the new shape", start + len(batch), len(pool))


def add_views(
    renderer: CropRenderer, pool: Pool, warps: Callable[[Portrait], Mapping[Hashable, Warp]]
) -> list[Portrait]:
    """Adds each view to the renderer, with the crops that `warps` gives for its face."""
    portraits = []
    for view, portrait in pool:
        renderer.add_view(view.gaussians, view.camera, warps(portrait))
        portraits.append(portrait)
    return portraits
