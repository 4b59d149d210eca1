"""What `study` and `evaluate` both read from their options."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.settings import ModelSettings
from aegis.core.types import Progress
from aegis.recognition.attributes import load_attribute_models
from aegis.recognition.catalogue.store import ModelStore
from aegis.recognition.gallery.embeddings import Gallery
from aegis.recognition.gallery.photo_lists import read_identities
from aegis.recognition.gallery.photos import Photo, read_people
from aegis.recognition.models import load_models
from aegis.research.measures import Evaluator


def gallery_photos(options: Namespace) -> list[Photo]:
    if options.gallery is None:
        raise InputError(Code.MISSING_OPTION, "There are no photos to rank against.", "Name them with --gallery.")
    return read_identities(options.identities, options.gallery) if options.identities else read_people(options.gallery)


def load_evaluator(
    settings: ModelSettings, gallery: Sequence[Photo], progress: Progress, searches: bool = False
) -> Evaluator:
    models = load_models(settings, progress, also_judging="held_out")
    attributes = load_attribute_models(ModelStore(settings.models, progress=progress))
    return Evaluator(models, attributes, Gallery(gallery, models, progress), searches)


def avatar_names(paths: Sequence[Path]) -> list[str]:
    names = [path.resolve().name if path.is_dir() else path.stem for path in paths]
    folded = [name.casefold() for name in names]
    if twice := [name for name in names if folded.count(name.casefold()) > 1]:
        cause = f"Two avatars are called {twice[0]!r}, and results go by name."
        raise InputError(Code.CONFLICTING_OPTIONS, cause, "Rename one, or name its folder.")
    return names


def reference_photos(options: Namespace, names: Sequence[str]) -> dict[str, list[Path]]:
    """Each avatar's photos. Without --references it has none."""
    photos = read_people(options.reference_folder) if options.reference_folder else []
    by_name = {name: [photo.path for photo in photos if photo.person == name] for name in names}
    if photos and (lacking := [name for name in names if not by_name[name]]):
        raise InputError(
            Code.MISSING_PHOTOS, f"There are no reference photos in {options.reference_folder / lacking[0]}."
        )
    return by_name
