"""What `study` and `evaluate` both read from their options."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from aegis.common import Progress
from aegis.errors import InputError
from aegis.jobs.models import load_models
from aegis.jobs.settings import CheckSettings
from aegis.recognition.attributes import load_attribute_models
from aegis.recognition.store import ModelStore
from aegis.research.gallery import Gallery
from aegis.research.measures import Scorer
from aegis.research.photos import Photo, read_identities, read_people


def check_settings(options: Namespace) -> CheckSettings:
    return CheckSettings(models=options.models, recognizers=tuple(options.recognizer), seed=options.seed)


def gallery_photos(options: Namespace) -> list[Photo]:
    if options.gallery is None:
        raise InputError("Name the photos to rank against with --gallery.")
    return read_identities(options.identities, options.gallery) if options.identities else read_people(options.gallery)


def load_scorer(options: Namespace, gallery: Sequence[Photo], progress: Progress) -> Scorer:
    models = load_models(check_settings(options), progress)
    attributes = load_attribute_models(ModelStore(options.models, progress=progress))
    return Scorer(models, attributes, Gallery(gallery, models, progress))


def avatar_names(paths: Sequence[Path]) -> list[str]:
    names = [path.resolve().name if path.is_dir() else path.stem for path in paths]
    folded = [name.casefold() for name in names]
    if twice := [name for name in names if folded.count(name.casefold()) > 1]:
        raise InputError(
            f"Two avatars are called {twice[0]!r}, and results go by name. Rename one, or name its folder."
        )
    return names


def reference_photos(options: Namespace, names: Sequence[str]) -> dict[str, list[Path]]:
    """Each avatar's photos. Without --references it has none."""
    photos = read_people(options.references) if options.references else []
    by_name = {name: [photo.path for photo in photos if photo.person == name] for name in names}
    if photos and (lacking := [name for name in names if not by_name[name]]):
        raise InputError(f"There are no reference photos in {options.references / lacking[0]}.")
    return by_name
