"""The commands that mask and verify."""

from argparse import Namespace

from aegis.cli.avatars import read_avatar
from aegis.cli.console import progress_bars, show
from aegis.errors import InputError
from aegis.evaluation.verdict import Verification
from aegis.evaluation.verification import check_same_avatar
from aegis.jobs.settings import CheckSettings, MaskSettings
from aegis.jobs.workbench import Workbench

NOT_SHOWN_PROTECTED = 3


def _check_settings(options: Namespace) -> CheckSettings:
    return CheckSettings(
        models=options.models,
        recognizers=tuple(options.recognizer),
        held_out=tuple(options.held_out),
        references=tuple(options.reference),
        seed=options.seed,
    )


def _conclude(options: Namespace, verification: Verification, *first_lines: str, **fields: object) -> int:
    show(options, verification.to_json() | fields, [*first_lines, *verification.lines(), verification.verdict])
    return 0 if verification.protected else NOT_SHOWN_PROTECTED


def mask(options: Namespace) -> int:
    if options.preset and options.method == "pgd":
        raise InputError("Presets belong to the default method. With --method pgd, choose --epsilon and --steps.")
    settings = MaskSettings(
        method=options.method,
        preset=options.preset or MaskSettings.preset,
        epsilon=options.epsilon,
        steps=options.steps,
        regions=tuple(options.region),
        device=options.device,
    )
    check = _check_settings(options)
    file, original = read_avatar(options.avatar, options)
    file.check_output(options.output)
    with progress_bars() as progress:
        bench = Workbench(original, check, progress)
        file.write(bench.mask(settings, options.flame_masks), options.output)
        verification = bench.verify(read_avatar(options.output, options)[1])
    used = {"method": settings.method, "epsilon": settings.chosen_epsilon, "steps": settings.chosen_steps}
    return _conclude(options, verification, f"Wrote {options.output}", output=str(options.output), **used)


def verify(options: Namespace) -> int:
    check = _check_settings(options)
    masked, original = (read_avatar(path, options)[1] for path in (options.masked, options.original))
    check_same_avatar(original, masked)  # before the models load
    with progress_bars() as progress:
        verification = Workbench(original, check, progress).verify(masked)
    return _conclude(options, verification)
