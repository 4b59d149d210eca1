"""The fixed views that an optimiser draws from. Each is rendered and its face detected once, without the mask."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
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
from aegis.render.raster import WHITE, Raster
from aegis.render.warp import Warp
from aegis.views.sampling import View, render_unmasked

VIEWS_AT_ONCE = min(8, DETECTION_BATCH)


@dataclass(frozen=True)
class PoolView:
    view: View
    raster: Raster  # all that is drawn of the view comes from this, so it is projected and sorted once
    portrait: Portrait


Pool = Iterable[PoolView]


def training_pool(inputs: MaskInputs, views: Iterator[View], count: int) -> Pool:
    """The user's shots and `count` of the views, with a face detected in each. It tries three times as many at most."""
    count += len(inputs.shots)
    candidates = islice(chain(inputs.shots, _with_and_without_harmonics(views)), 3 * count)
    found = 0
    while batch := list(islice(candidates, min(VIEWS_AT_ONCE, count - found))):
        for view, (raster, image, face) in zip(batch, _seen(inputs, batch)):
            if face:
                yield PoolView(view, raster, Portrait(image, face))
                found += 1
    if not found:
        raise InputError(
            Code.NO_FACE, "The detector finds this avatar's face only from straight ahead, so it cannot be masked."
        )


def _with_and_without_harmonics(views: Iterator[View]) -> Iterator[View]:
    """Leaves them out of every second four, since many viewers do. Pools take their kinds of view in turns of four."""
    for number, view in enumerate(views):
        is_plain = number // 4 % 2 and view.gaussians.has_harmonics
        yield replace(view, gaussians=view.gaussians.up_to_degree(0)) if is_plain else view


def _seen(inputs: MaskInputs, views: Sequence[View]) -> Iterator[tuple[Raster, Array, Face | None]]:
    """Each view's raster, its picture (H, W, 3), and the face in that."""
    rasters = [view.raster() for view in views]
    images = parallel.each(lambda raster: render_unmasked(raster, WHITE), rasters)
    return zip(rasters, images, inputs.detector.detect_unmasked_batch(images))


def with_progress(inputs: MaskInputs, pool: Pool, count: int) -> Pool:
    """The user's shots and `count` further views of the pool."""
    count += len(inputs.shots)
    for done, pool_view in enumerate(islice(pool, count), 1):
        yield pool_view
        inputs.progress("Preparing views", done, count)


def reshaped_pool(inputs: MaskInputs, pool: Sequence[tuple[View, Face]], reshaping: Reshaping) -> Pool:
    """The same views of the new shape. One in which the detector now misses the face keeps its old landmarks."""
    for start in range(0, len(pool), DETECTION_BATCH):
        batch = pool[start : start + DETECTION_BATCH]
        views = [view.reshaped(reshaping) for view, _ in batch]
        for view, (raster, image, face), (_, old_face) in zip(views, _seen(inputs, views), batch):
            yield PoolView(view, raster, Portrait(image, face or old_face))
        inputs.progress("Drawing the new shape", start + len(batch), len(pool))


def add_views(
    renderer: CropRenderer, pool: Pool, warps: Callable[[Portrait], Mapping[Hashable, Warp]]
) -> list[Portrait]:
    """Adds each view to the renderer, with the crops that `warps` gives for its face."""
    portraits = []
    for pool_view in pool:
        renderer.add_view(pool_view.raster, warps(pool_view.portrait))
        portraits.append(pool_view.portrait)
    return portraits
