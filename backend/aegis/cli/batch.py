"""The command that masks a folder of avatars."""

from argparse import Namespace
from collections.abc import Collection
from contextlib import nullcontext
from functools import partial

from aegis.batch.cluster import on_cluster
from aegis.batch.isolation import run_here
from aegis.batch.job import Status
from aegis.batch.running import run_batch
from aegis.batch.state import OutputFolder
from aegis.batch.summary import CSV_NAME, HEADINGS, HTML_NAME
from aegis.cli.console import NOT_SHOWN_PROTECTED, progress_bars, show
from aegis.cli.options import read_settings
from aegis.core.device_policy import DEVICE_POLICIES
from aegis.core.error_codes import Code
from aegis.core.errors import AegisError, InputError
from aegis.core.settings import MaskSettings
from aegis.pipeline.delivery.aliases import KEY_NAME


def batch(options: Namespace) -> int:
    settings, output = read_settings(MaskSettings, options), options.output
    if options.photos and not options.photos.is_dir():
        raise InputError(Code.NOT_FOUND, f"--photos names a folder, and {options.photos} is none.")
    wants_gpu = DEVICE_POLICIES[settings.device].uses_gpu
    cluster = on_cluster(options.scheduler, wants_gpu) if options.scheduler else None
    with progress_bars() as progress, cluster or nullcontext(partial(run_here, progress)) as execute:
        folder, photos = options.folder.resolve(), options.photos and options.photos.resolve()
        deliver = options.deliver and options.deliver.resolve()
        summary = run_batch(
            folder, OutputFolder(output.resolve()), settings, options.reports, photos, execute, progress, deliver
        )
    counts, written = summary.counts(), {"csv": str(output / CSV_NAME), "html": str(output / HTML_NAME)}
    lines = [f"{name}: {row.outcome.message}" for name, row in summary.rows.items()]
    if summary.left_out:
        lines.append(f"Left out, as not avatars: {', '.join(summary.left_out)}")
    lines.append(f"Wrote {' and '.join(written.values())}")
    if summary.aliases:
        written |= {"delivery": str(options.deliver), "key": str(output / KEY_NAME)}
        lines.append(f"Delivered {len(summary.aliases)} to {options.deliver}. Keep the key private: {written['key']}")
    elif options.deliver:
        lines.append("Nothing was delivered, since no avatar has passed.")
    lines.append(", ".join(f"{HEADINGS[key]}: {counts[key]}" for key in counts))
    if waived := summary.count_waived():
        lines[-1] += f", but a search can find the owner of {waived}"
    show(options, summary.to_json() | written, lines)
    return _exit_status(counts)


def _exit_status(statuses: Collection[Status]) -> int:
    """Failures that a second run may mend come first, so that a farm need only retry on status 1."""
    if "failed" in statuses:
        return AegisError.exit_status
    if "bad_input" in statuses:
        return InputError.exit_status
    return 0 if set(statuses) == {"protected"} else NOT_SHOWN_PROTECTED
