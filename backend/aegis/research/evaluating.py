"""Scores existing results: avatars, or the pictures of any method."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from aegis.avatar.mask import Mask
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.types import Array, Progress
from aegis.files.images import read_image
from aegis.recognition.gallery.embeddings import Gallery
from aegis.recognition.gallery.photos import Photo, check_same_size
from aegis.research import figures, tables
from aegis.research.measures import Evaluator, Original, Query, Score
from aegis.research.publishing import Publication, measures_tables, publication
from aegis.research.study_views import StudyViews
from aegis.research.summary import summarise
from aegis.research.trials import UNMASKED


def score_avatar(views: StudyViews, mask: Mask) -> dict[str, list[Score]]:
    return {
        UNMASKED.label: views.score(views.unmasked_images(grid=False), grid=False),
        "Masked": views.score(views.renders(mask.apply(views.subject.avatar), grid=False), grid=False),
    }


def pair_up(pictures: Sequence[Photo], originals: Sequence[Photo]) -> dict[Photo, Path]:
    """Each picture's original, which has the same person and name, though perhaps another format."""
    by_name: dict[tuple[str, str], list[Path]] = {}
    for person, path in originals:
        by_name.setdefault((person, path.stem), []).append(path)
    pairs = {}
    for picture in pictures:
        found = by_name.get((picture.person, picture.path.stem), [])
        if len(found) != 1:
            problem = f"several originals: {', '.join(map(str, found))}" if found else "no original of the same name"
            raise InputError(
                Code.FRAMES_DO_NOT_FIT, f"{picture.path} has {problem}.", "Give --original the same folders and names."
            )
        pairs[picture] = found[0]
    return pairs


def score_pictures(
    methods: Mapping[str, Sequence[Photo]],
    originals: Mapping[Photo, Path],
    references: Gallery,
    evaluator: Evaluator,
    progress: Progress,
) -> dict[str, list[Score]]:
    known, people = cache(references.of_person), {photo.person for photos in methods.values() for photo in photos}
    if unknown := sorted(people - set(references.people)):
        raise InputError(
            Code.NO_FACE, f"No reference photo of {unknown[0]!r} shows a face.", "Name others with --references."
        )
    analysed: dict[Path, Original] = {}

    def original_at(path: Path) -> Original:
        image = read_image(path)
        if path not in analysed:
            analysed[path] = _with_image(evaluator.original(image), image[:0].copy())  # pixels would fill the memory
        return _with_image(analysed[path], image)

    def queries(method: str, photos: Sequence[Photo], original_of: Mapping[Photo, Path]) -> Iterator[Query]:
        for number, photo in enumerate(photos):
            original = original_at(original_of[photo]) if original_of else None
            image = original.picture.image if original and original_of[photo] == photo.path else read_image(photo.path)
            if original:
                check_same_size(original.picture.image, image, original_of[photo], photo.path)
            yield Query(photo.path.name, photo.person, known(photo.person), image, original)
            progress(f"Scoring {method}", number + 1, len(photos))

    unmasked = {Photo(photo.person, path): path for photo, path in originals.items()}
    scores = {UNMASKED.label: evaluator.score(queries("the originals", list(unmasked), unmasked))} if unmasked else {}
    return scores | {method: evaluator.score(queries(method, photos, originals)) for method, photos in methods.items()}


def _with_image(original: Original, image: Array) -> Original:
    return replace(original, picture=replace(original.picture, image=image))


def publish_evaluation(scores: Mapping[str, Sequence[Score]], evaluator: Evaluator) -> Publication:
    groups, panels = {}, {}
    for name, threshold in evaluator.models.recognizers.thresholds.items():
        title = f"Evaluated on {name}"
        groups[title] = [summarise(method, "", name, threshold, each) for method, each in scores.items()]
        series = {method: [it.similarities[name] for it in each if it.ranks] for method, each in scores.items()}
        panels[title] = series, threshold
    rows = [row for group in groups.values() for row in group]
    details = {
        "protocol": evaluator.to_json() | {"thresholds": evaluator.models.recognizers.thresholds},
        "pictures": {method: [score.model_dump() for score in each] for method, each in scores.items()},
    }
    plots = {"rank.png": figures.rank_curves(groups), "histogram.png": figures.histograms(panels)}
    return publication("evaluation", measures_tables(groups) + tables.notes(rows), rows, details, plots)
