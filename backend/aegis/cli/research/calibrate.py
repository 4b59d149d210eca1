"""The command that finds a recognizer's threshold, and saves it for verifying."""

from argparse import Namespace
from dataclasses import asdict
from typing import Any

from aegis.cli.console import progress_bars, show
from aegis.cli.options import read_settings
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.settings import ModelSettings
from aegis.core.types import Progress
from aegis.files.access import check_output, write_atomically
from aegis.recognition.gallery.embeddings import Gallery
from aegis.recognition.gallery.photo_lists import read_identities, read_pairs
from aegis.recognition.gallery.photos import read_people
from aegis.recognition.models import Models, load_models
from aegis.recognition.recognizers import Recognizer
from aegis.recognition.thresholds import SavedThreshold, save_threshold, threshold_path, with_threshold
from aegis.research.calibration import Scores, all_pairs, choose, listed_pairs, score_pairs
from aegis.research.tables import markdown

_DEFAULT_FAR = 0.01


def calibrate(options: Namespace) -> int:
    if options.forget:
        return _forget(options)
    if options.photos is None:
        raise InputError(
            Code.MISSING_OPTION, "Name the photos to calibrate on: a folder with a folder for each person."
        )
    pairs = read_pairs(options.pairs, options.photos) if options.pairs else []
    photos = list(dict.fromkeys(photo for pair in pairs for photo in pair)) or (
        read_identities(options.identities, options.photos) if options.identities else read_people(options.photos)
    )
    if options.plot:
        if options.plot.suffix.lower() != ".png":
            raise InputError(Code.WRONG_SUFFIX, "The plot's name must end in .png.")
        check_output(options.plot, (photo.path for photo in photos))
    with progress_bars() as progress:
        models = _load_models(options, progress)
        gallery = Gallery(photos, models, progress)
    rows = listed_pairs(gallery, pairs) if pairs else all_pairs(gallery)
    scores = {each.name: score_pairs(gallery, each.name, rows) for each in models.recognizers}
    results = {each.name: _calibrate_one(options, each, scores[each.name]) for each in models.recognizers}
    if options.plot:
        from aegis.research.figures import error_curves  # imports matplotlib

        chosen = {name: result["threshold"] for name, (result, _) in results.items()}
        write_atomically({options.plot: error_curves(scores, chosen)})
    data = {"photos": len(gallery.photos), "without_face": len(gallery.faceless)}
    lines = [line for _, each in results.values() for line in (*each, "")][:-1]
    show(options, data | {"recognizers": {name: result for name, (result, _) in results.items()}}, lines)
    if not options.no_save and (unsaved := [name for name, (result, _) in results.items() if not result["saved"]]):
        raise InputError(
            Code.DOUBTFUL_THRESHOLD, f"No threshold was saved for {unsaved[0]}: {results[unsaved[0]][0]['doubt']}."
        )
    return 0


def _load_models(options: Namespace, progress: Progress) -> Models:
    return load_models(read_settings(ModelSettings, options), progress, saved_thresholds=False, also_judging="none")


def _calibrate_one(options: Namespace, recognizer: Recognizer, scores: Scores) -> tuple[dict[str, Any], list[str]]:
    """Chooses a threshold and saves it if it can be trusted. Returns the JSON and the lines to print."""
    far, listed = options.far or _DEFAULT_FAR, recognizer.spec.threshold
    point, name, doubt = choose(
        scores, far, "far" if options.far else "equal-error" if options.equal_error else "lower"
    )
    points = {"equal_error": scores.equal_error(), "at_far": scores.at_far(far)}
    points |= {} if listed is None else {"listed": scores.at(listed)}
    counts = f"{len(scores.genuine):,} pairs of one person and {len(scores.impostor):,} of two"
    cells = [
        [title, f"{each.threshold:.4f}", f"{100 * each.far:.3f}", f"{100 * each.frr:.3f}"]
        for title, each in zip(("Equal error", f"FAR of {100 * far:g}%", "As listed"), points.values())
    ]
    lines = [f"{recognizer.name}: {counts}", *markdown([["Point", "Threshold", "FAR %", "FRR %"], *cells])]
    if not scores.overlap:
        lines.append(
            f"The scores do not overlap: two people reach {scores.impostor[-1]:.3f} at most, and one person "
            f"{scores.genuine[0]:.3f} at least. Any threshold between has no errors, so the equal-error point means "
            "little, and is too high for harder photos."
        )
    path = in_use = None
    if doubt:
        lines.append(f"Not saved: {point.threshold:.4f}, for {name}, cannot be trusted, since {doubt}.")
    elif options.no_save:
        lines.append(f"Would save {point.threshold:.4f}, for {name}.")
    else:
        source = f"calibrated for {name} on {counts} ({point.frr:.1%} false rejects)"
        saved = SavedThreshold(threshold=point.threshold, source=source, allow_higher=options.allow_higher)
        save_threshold(recognizer, saved)
        path, in_use = str(threshold_path(recognizer)), with_threshold(recognizer.spec, saved).threshold
        lines.append(f"Saved {point.threshold:.4f}, for {name}, in {path}")
        lines.append(
            "Masking and verifying now use it."
            if in_use == point.threshold
            else f"Verifying keeps the listed {listed:g}, which is stricter. To loosen it, add --allow-higher."
        )
    return {
        "genuine_pairs": len(scores.genuine),
        "impostor_pairs": len(scores.impostor),
        "overlap": scores.overlap,
        **{key: asdict(each) for key, each in points.items()},
        "threshold": point.threshold,
        "doubt": doubt or None,
        "saved": path,
        "in_use": in_use,
    }, lines


def _forget(options: Namespace) -> int:
    if options.photos:
        raise InputError(Code.CONFLICTING_OPTIONS, "--forget removes saved thresholds, and takes no photos.")
    with progress_bars() as progress:
        recognizers = _load_models(options, progress).recognizers
    forgotten = [each.name for each in recognizers if threshold_path(each).exists()]
    for each in recognizers:
        threshold_path(each).unlink(missing_ok=True)
    done = f"Removed the calibrated threshold of {', '.join(forgotten)}." if forgotten else "None was saved."
    show(options, {"forgotten": forgotten}, [done])
    return 0
