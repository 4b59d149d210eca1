"""The commands that mask and verify."""

from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from aegis.cli.avatars import read_avatar
from aegis.cli.console import progress_bars, show
from aegis.errors import InputError
from aegis.files.footage import Footage, is_footage
from aegis.formats.avatar_file import FlameFiles
from aegis.formats.converting import asks_for_another_format
from aegis.jobs.conversion import in_format_of
from aegis.jobs.counterpart import unmasked_counterpart
from aegis.jobs.models import load_models
from aegis.jobs.reporting import Report
from aegis.jobs.settings import CheckSettings, MaskSettings
from aegis.jobs.workbench import AvatarSession
from aegis.verification.shots import ORBIT_ANGLES, footage_pairs, orbit
from aegis.verification.verdict import Verification
from aegis.verification.view_sets import FRAMES, ORBIT

NOT_SHOWN_PROTECTED = 3


def check_settings(options: Namespace) -> CheckSettings:
    return CheckSettings(
        models=options.models,
        recognizers=tuple(options.recognizer),
        held_out=tuple(options.held_out),
        references=tuple(options.reference),
        seed=options.seed,
        front=options.front,
        up=options.up,
    )


def mask_settings(options: Namespace) -> MaskSettings:
    if options.preset and options.method != MaskSettings.method:
        raise InputError(
            f"Presets belong to the default method. With --method {options.method}, choose --epsilon and --steps."
        )
    return MaskSettings(
        method=options.method,
        preset=options.preset or MaskSettings.preset,
        epsilon=options.epsilon,
        steps=options.steps,
        regions=tuple(options.region),
        device=options.device,
    )


def _report(options: Namespace, subject: Path, inputs: Iterable[Path]) -> Report | None:
    if options.report is None:
        return None
    report = Report(options.report, subject.resolve().name, not options.no_unmasked_pictures)
    report.check_output([*inputs, *options.reference])
    return report


def _conclude(options: Namespace, verification: Verification, *first_lines: str, **fields: object) -> int:
    if options.report:
        first_lines, fields = (*first_lines, f"Wrote {options.report}"), fields | {"report": str(options.report)}
    show(options, verification.to_json() | fields, [*first_lines, *verification.lines(), verification.verdict])
    return 0 if verification.protected else NOT_SHOWN_PROTECTED


def mask(options: Namespace) -> int:
    settings, check = mask_settings(options), check_settings(options)
    file, original = read_avatar(options.avatar, options)
    if original.rigging is None and asks_for_another_format(file, options.output):
        file = in_format_of(options.output, file, original.gaussians)
        original = file.read(FlameFiles())
    file.check_output(options.output)
    report = _report(options, options.output, file.inputs)
    with progress_bars() as progress:
        bench = AvatarSession(original, check, progress)
        file.write(bench.mask(settings, options.flame_masks), options.output)
        # By its own file, since an output folder may also hold an avatar of another format.
        verification = bench.verify(read_avatar(file.targets(options.output)[0], options)[1])
        if report:
            report.write(verification, bench.examiner, bench.models, settings.described() | check.described())
    used = {"method": settings.method, "epsilon": settings.chosen_epsilon, "steps": settings.chosen_steps}
    lines = [f"Wrote {options.output}"]
    if file.colour_step:
        used["colour_step"] = file.colour_step
        lines.append(f"This format rounds colours to steps of {file.colour_step}. The verdict is on the rounded ones.")
    return _conclude(options, verification, *lines, output=str(options.output), **used)


def verify(options: Namespace) -> int:
    check = check_settings(options)
    if is_footage(options.masked):
        return _verify_footage(options, check)
    masked_file, masked = read_avatar(options.masked, options)
    if options.original is None:
        raise InputError("Name the avatar that this one was masked from with --original.")
    if options.unmasked:
        raise InputError(f"--unmasked goes with frames, and {options.masked} is an avatar.")
    original_file, original = read_avatar(options.original, options)
    unmasked_counterpart(original, masked)  # refuses another avatar before the models load
    report = _report(options, options.masked, [*masked_file.inputs, *original_file.inputs])
    with progress_bars() as progress:
        bench = AvatarSession(original, check, progress)
        if options.orbit:
            subject = bench.subject_of(masked)
            pairs = (shot.pair(masked.gaussians.dc) for shot in orbit(subject, subject.avatar.gaussians))
            verification = bench.examiner.check(ORBIT, pairs, len(ORBIT_ANGLES))
        else:
            verification = bench.verify(masked)
        if report:
            report.write(verification, bench.examiner, bench.models, check.described())
    return _conclude(options, verification)


def _verify_footage(options: Namespace, check: CheckSettings) -> int:
    if options.orbit:
        raise InputError(f"--orbit goes with an avatar, and {options.masked} holds frames.")
    if not (options.original or check.references):
        raise InputError("Say who must not be recognised, with --original AVATAR or --reference PHOTO.")
    if options.original and is_footage(options.original):
        raise InputError("--original names the avatar. Name unmasked frames with --unmasked.")
    masked, unmasked = Footage(options.masked), Footage(options.unmasked) if options.unmasked else None
    file, original = read_avatar(options.original, options) if options.original else (None, None)
    report = _report(
        options, options.masked, [path for each in (masked, unmasked, file) if each for path in each.inputs]
    )
    with progress_bars() as progress:
        if original:
            bench = AvatarSession(original, check, progress)
            models, examiner = bench.models, bench.examiner
        else:
            models = load_models(check, progress)
            examiner = models.examiner(models.photos(check), None, progress)
        verification = examiner.check(FRAMES, footage_pairs(masked, unmasked), masked.count)
        if report:
            report.write(verification, examiner, models, check.described())
    hints = [] if unmasked else ["Without --unmasked, frames can be shown to leak, but not to be protected."]
    return _conclude(options, verification, *hints)
