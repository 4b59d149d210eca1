"""Three ways to look for a masked face's owner in a gallery."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from aegis.recognition.ensemble import Embeddings
from aegis.recognition.models import Models
from aegis.views.references import read_photo


def read_people(folder: Path, photo: str, models: Models) -> tuple[list[str], Embeddings]:
    """The names of the folder's people, and the embeddings of each one's photo of this name."""
    paths = sorted(folder.glob(f"*/{photo}"))
    portraits = [read_photo(path, models.detector) for path in paths]
    return [path.parent.name for path in paths], models.recognizers.embed(portraits)


def z_scores(views: Embeddings, gallery: Embeddings) -> dict[str, list[float]]:
    """Each person's mean similarity over the views, in standard deviations above the gallery's mean."""
    means = {name: (gallery[name] @ views[name].T).mean(axis=1) for name in views}
    return {name: ((values - values.mean()) / values.std()).tolist() for name, values in means.items()}


def search_ranks(
    z: dict[str, list[float]], owner: int, made_on: Collection[str], others: Collection[str]
) -> dict[str, int]:
    """The owner's rank in each search, from 1."""
    plain = np.mean([z[name] for name in others], axis=0)
    reverse = -np.mean([z[name] for name in made_on], axis=0)
    searches = {"plain": plain, "reversed": reverse, "difference": plain + reverse}
    return {name: int((scores >= scores[owner]).sum()) for name, scores in searches.items()}
