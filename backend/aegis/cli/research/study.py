"""The command that makes the paper's tables."""

import hashlib
from argparse import Namespace
from pathlib import Path

from aegis.cli.console import progress_bars, show
from aegis.cli.options import read_settings
from aegis.cli.research.inputs import avatar_names, gallery_photos, load_evaluator, reference_photos
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.settings import MaskSettings
from aegis.files.access import file_hash, write_atomically
from aegis.pipeline import avatar_io
from aegis.research.folder import StudyFolder
from aegis.research.running import StudyConfig, TrialRunner
from aegis.research.trials import trials_of


def study(options: Namespace) -> int:
    folder = StudyFolder(options.output)
    folder.check_usable()
    if options.avatars:
        _run(options, folder)
    if options.no_tables:
        show(options, {"output": str(options.output)}, [f"Results are in {options.output}"])
        return 0
    from aegis.research.publishing import Study  # imports matplotlib

    with folder.lock("tables"):  # or a slower process could replace them with older ones
        studies = {name: Study(folder, name) for name in options.studies}
        published = {name: each.publish() for name, each in studies.items() if each.results}
        write_atomically({folder.path / name: data for it in published.values() for name, data in it.files.items()})
    if not published:
        raise InputError(
            Code.EMPTY, f"{folder.path} holds no results of {', '.join(studies)} yet.", "Name the avatars to run it on."
        )
    lines = [line for each in published.values() for line in (*each.lines, "")]
    result = {"output": str(options.output), "studies": {name: each.data for name, each in published.items()}}
    show(options, result, [*lines, f"Tables and figures are in {options.output}"])
    return 0


def _run(options: Namespace, folder: StudyFolder) -> None:
    settings = read_settings(MaskSettings, options, method="pgd")
    names, gallery = avatar_names(options.avatars), gallery_photos(options)
    photos = reference_photos(options, names)
    opened = {name: avatar_io.load(path, settings) for name, path in zip(names, options.avatars)}
    with progress_bars() as progress:
        evaluator = load_evaluator(settings, gallery, progress)
        masked_on = evaluator.models.optimised.names
        if not masked_on:
            raise InputError(
                Code.RECOGNIZER_ROLES,
                "Every recognizer is held out, so there is none to mask on.",
                "Name one with --recognizer.",
            )
        protocol = {"masked_on": masked_on, "steps": options.steps, "views": options.views, "seed": settings.seed}
        folder.begin(protocol | evaluator.to_json(), evaluator.models.recognizers.thresholds)
        for name, (file, avatar) in opened.items():
            extras = [settings.flame, settings.flame_masks] if avatar.is_bound_to_flame else []
            hashes = sorted({file_hash(Path(path)) for path in (*file.inputs, *extras, settings.motion) if path})
            identity = {
                "files": hashlib.sha256("".join(hashes).encode()).hexdigest(),
                "references": sorted(map(file_hash, photos[name])),
                **{axis: settings.directions().get(axis) for axis in ("front", "up")},
            }
            folder.add_avatar(name, identity, options.studies)

        trials = list(dict.fromkeys(trial for name in options.studies for trial in trials_of(name, masked_on)))
        # Every table is whole for the first recognizer before the next one starts.
        trials.sort(key=lambda trial: masked_on.index(trial.recognizer or masked_on[0]))
        config = StudyConfig(folder, evaluator, settings, options.views, progress)
        for wait in (False,) if options.no_tables else (False, True):
            for name, (_, avatar) in opened.items():
                runner = TrialRunner(config, name, avatar, photos[name])
                if options.renders and not wait:
                    runner.write_renders()
                runner.run(trials, wait)
