"""The command that scores masked avatars, or pictures from any method, by the paper's measures."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from aegis.cli.console import progress_bars, show
from aegis.cli.options import read_settings
from aegis.cli.research.inputs import avatar_names, gallery_photos, load_evaluator, reference_photos
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.settings import CheckSettings
from aegis.core.types import Progress
from aegis.files.access import check_output, write_atomically
from aegis.pipeline import avatar_io
from aegis.pipeline.session import AvatarSession
from aegis.recognition.gallery.embeddings import Gallery
from aegis.recognition.gallery.photos import Photo, read_people
from aegis.research.evaluating import pair_up, publish_evaluation, score_avatar, score_pictures
from aegis.research.measures import Evaluator, Score
from aegis.research.study_views import StudyViews
from aegis.research.trials import UNMASKED
from aegis.verification.matching.same_avatar import separate_mask


def evaluate(options: Namespace) -> int:
    if bool(options.masked) == bool(options.pictures):
        raise InputError(
            Code.CONFLICTING_OPTIONS, "Name either masked avatars, or folders of pictures with --pictures."
        )
    if options.output:
        check_output(options.output / "evaluation.json", ())
    with progress_bars() as progress:
        scores, evaluator = (_avatars if options.masked else _pictures)(options, gallery_photos(options), progress)
    published = publish_evaluation(scores, evaluator)
    if options.output:
        write_atomically({options.output / name: data for name, data in published.files.items()})
    wrote = ["", f"Tables and plots are in {options.output}"] if options.output else []
    show(options, published.data, published.lines + wrote)
    return 0


def _avatars(
    options: Namespace, gallery: Sequence[Photo], progress: Progress
) -> tuple[dict[str, list[Score]], Evaluator]:
    if len(options.original) != len(options.masked):
        raise InputError(
            Code.CONFLICTING_OPTIONS,
            "Give one --original for each masked avatar, in the same order.",
            "For pictures, use --pictures.",
        )
    names = avatar_names(options.original)
    photos = reference_photos(options, names)
    settings = read_settings(CheckSettings, options)
    masked = [avatar_io.load(path, settings)[1] for path in options.masked]
    pairs = [separate_mask(avatar_io.load(path, settings)[1], it) for path, it in zip(options.original, masked)]
    evaluator, scores = load_evaluator(settings, gallery, progress), dict[str, list[Score]]()
    for number, name in enumerate(names):
        original, mask = pairs[number]
        session = AvatarSession(original, settings, models=evaluator.models)
        views = StudyViews(name, session, evaluator, photos[name], options.views)
        for method, each in score_avatar(views, mask).items():
            scores.setdefault(method, []).extend(each)
        progress("Scoring avatars", number + 1, len(names))
    return scores, evaluator


def _pictures(
    options: Namespace, gallery: Sequence[Photo], progress: Progress
) -> tuple[dict[str, list[Score]], Evaluator]:
    if len(options.original) > 1:
        raise InputError(
            Code.CONFLICTING_OPTIONS, "Pictures take one --original: the folder that every method started from."
        )
    methods = {_method_name(folder, options.pictures): read_people(folder) for folder in options.pictures}
    pictures = [photo for photos in methods.values() for photo in photos]
    originals = pair_up(pictures, read_people(options.original[0])) if options.original else {}
    people = {photo.person for photo in pictures}
    listed = read_people(options.reference_folder) if options.reference_folder else gallery
    known = [photo for photo in listed if photo.person in people]
    if unknown := sorted(people - {photo.person for photo in known}):
        place = options.reference_folder or "the gallery"
        raise InputError(
            Code.UNKNOWN_NAME,
            f"There is no photo of {unknown[0]!r} in {place}.",
            "Name a folder with some in --references.",
        )
    evaluator = load_evaluator(read_settings(CheckSettings, options), gallery, progress, searches=True)
    return score_pictures(
        methods, originals, Gallery(known, evaluator.models, progress), evaluator, progress
    ), evaluator


def _method_name(folder: Path, folders: Sequence[Path]) -> str:
    """The folder's name, or its path where the name alone would merge two rows."""
    name, taken = folder.resolve().name, [UNMASKED.label, *(each.resolve().name for each in folders)]
    return name if taken.count(name) == 1 else f"{folder}/"
