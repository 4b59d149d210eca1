"""The commands that mask, verify and preview."""

from argparse import Namespace

from aegis.cli.console import NOT_SHOWN_PROTECTED, progress_bars, show
from aegis.cli.options import read_settings
from aegis.core.settings import MaskSettings, PreviewSettings, SheetSettings, VerifySettings
from aegis.pipeline.from_files import mask_file, verify_file, write_stand_in_sheet
from aegis.pipeline.previews.of_file import preview_file
from aegis.pipeline.stand_in_previews import NOT_PROTECTED_YET
from aegis.verification.verdict import Verdict


def mask(options: Namespace) -> int:
    with progress_bars() as progress:
        verdict = mask_file(options.avatar, options.output, read_settings(MaskSettings, options), progress)
    lines = [_written(options, verdict)]
    if step := verdict.to_json().get("colour_step"):
        lines.append(f"This format rounds colours to steps of {step}. The verdict is on the rounded ones.")
    return _show_verdict(options, verdict, lines)


def stand_ins(options: Namespace) -> int:
    settings = read_settings(PreviewSettings, options)
    with progress_bars() as progress:
        write_stand_in_sheet(options.avatar, options.output, settings, progress)
    next_step = "To use one, give `aegis mask` the same options and --stand-in NUMBER."
    result = {"output": str(options.output), "count": settings.count, "protected": False}
    show(options, result, [f"Wrote {options.output}", NOT_PROTECTED_YET, next_step])
    return 0


def verify(options: Namespace) -> int:
    with progress_bars() as progress:
        verdict = verify_file(options.masked, read_settings(VerifySettings, options), progress)
    unpaired = verdict.to_json()["scope"] == "frames" and not (options.unmasked or options.masked_avatar)
    hint = "Without --masked-avatar or --unmasked, frames can be shown to leak, but not to be protected."
    return _show_verdict(options, verdict, [hint] if unpaired else [])


def preview(options: Namespace) -> int:
    with progress_bars() as progress:
        verdict = preview_file(options.avatar, options.output, read_settings(SheetSettings, options), progress)
    return _show_verdict(options, verdict, [_written(options, verdict)])


def _written(options: Namespace, verdict: Verdict) -> str:
    written = f"Wrote {verdict.output}"
    return written if verdict.protected else f"{written}, since only a pass takes the name {options.output}"


def _show_verdict(options: Namespace, verdict: Verdict, first_lines: list[str]) -> int:
    document = verdict.to_json()
    report = [f"Wrote {document['report']}"] if "report" in document else []
    remarks = [f"Not checked: {'; '.join(document['not_checked'])}.", *(f"Warning: {it}" for it in verdict.warnings)]
    show(options, document, [*first_lines, *report, *verdict.figures, *remarks, verdict.sentence])
    return 0 if verdict.protected else NOT_SHOWN_PROTECTED
