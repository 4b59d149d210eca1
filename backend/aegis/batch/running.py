"""Runs the jobs that have no result yet, and keeps the summary up to date."""

import logging
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from aegis.batch.delivering import Deliveries
from aegis.batch.fingerprints import judging_fingerprint, models_fingerprint
from aegis.batch.isolation import Attempt, Executor
from aegis.batch.job import OUTPUT, REPORTS, Job, Outcome, report_path
from aegis.batch.planning import claim_name, find_avatars, names_left_out, plan_job
from aegis.batch.state import OutputFolder, Record
from aegis.batch.summary import Row, Summary
from aegis.core.errors import AegisError, explaining_system_errors
from aegis.core.settings import MaskSettings
from aegis.core.types import Progress
from aegis.files.user_folders import cache_folder, data_folder
from aegis.formats.registry import list_avatars
from aegis.recognition.catalogue.store import ModelStore
from aegis.recognition.detection.landmarker import load_landmarker
from aegis.recognition.models import load_models

log = logging.getLogger(__name__)

_WAITING = Outcome("waiting", "Not done yet. If the batch has stopped, run it again.")


@dataclass(frozen=True)
class _PendingJob:
    job: Job
    earlier_seconds: float | None  # how long masking took, if the job only verifies that mask again


def run_batch(
    folder: Path,
    output: OutputFolder,
    settings: MaskSettings,
    reports: bool,
    photos: Path | None,
    execute: Executor,
    progress: Progress,
    deliver: Path | None = None,
) -> Summary:
    avatars = find_avatars(folder, output)
    if deliver:
        Deliveries(deliver, output, folder)  # a fault is reported before the long part
    # A fault in the models is reported once, and not for each avatar.
    summary, models, judging = _summary_and_fingerprints(folder, settings, progress)
    summary.private_folders = _private_folders(folder, output, photos, settings)
    summary.left_out = names_left_out(folder, avatars, output)
    with output.locked():
        pending: dict[Path, _PendingJob] = {}  # by the job's file
        taken_names: set[str] = set()
        for done, avatar in enumerate(avatars):
            progress("Reading avatars", done, len(avatars))
            try:
                with explaining_system_errors():
                    claim_name(avatar.name, taken_names)
                    job = plan_job(avatar, settings, reports, photos, models, judging)
            except AegisError as error:
                failure = Outcome.of_error(error)
                summary.put(_row(avatar, failure, output))
                # A name may not be valid Unicode.
                log.warning(f"{avatar.name}: {failure.message}".encode(errors="replace").decode())
                continue
            earlier = output.reusable_record(job)
            if earlier and earlier.holds_for(job):
                summary.put(_row(avatar, earlier.outcome, output, reused=True))
                continue
            if earlier:
                job = _verifying_again(job, earlier, output)
            summary.put(_row(avatar, _WAITING, output))
            job_file = output.write_job(job)
            pending[job_file] = _PendingJob(job, earlier.outcome.seconds if earlier else None)
        # Verifying earlier masks again needs no landmarker.
        if settings.is_default_method and any(not entry.job.earlier_mask for entry in pending.values()):
            load_landmarker(ModelStore(settings.models, settings.offline, progress))  # a fault is reported once
        for row in _outputs_without_input(output, folder, {avatar.name.casefold() for avatar in avatars}):
            summary.put(row)
        progress("Reading avatars", len(avatars), len(avatars))
        summary.write(output.path)  # before any file changes, so that no earlier summary describes a newer file
        log.info(f"{len(pending)} of {len(avatars)} avatars to mask.")
        if pending:
            _run_jobs(pending, execute, output, summary)
        if deliver:
            outcomes = {avatar.name: summary.rows[avatar.name].outcome for avatar in avatars}
            summary.aliases = Deliveries(deliver, output, folder).update(outcomes, settings)
        summary.write(output.path)
    return summary


def _verifying_again(job: Job, earlier: Record, output: OutputFolder) -> Job:
    """The mask stays as it is, and a report that it has is renewed."""
    return replace(
        job,
        report=report_path(earlier.name) in earlier.outcome.files,
        earlier_mask=output.path / earlier.outcome.output_for(job.avatar.name),
        is_older_mask=earlier.marked_waiver is None,
    )


def _run_jobs(pending: dict[Path, _PendingJob], execute: Executor, output: OutputFolder, summary: Summary) -> None:
    for done, (job_file, attempt) in enumerate(execute(list(pending)), 1):
        job = pending[job_file].job
        if job.earlier_mask:  # the summary gives the time of masking, and not that of verifying again
            attempt = replace(attempt, outcome=replace(attempt.outcome, seconds=pending[job_file].earlier_seconds))
        outcome = _collect(job, job_file, attempt, output)
        summary.put(_row(job.avatar, outcome, output, reused=bool(job.earlier_mask and outcome.files)))
        log.info(f"[{done}/{len(pending)}] {job.avatar.name}: {outcome.message}")
        with suppress(AegisError):  # on Windows, a spreadsheet may hold the CSV open for a while
            summary.write(output.path)


def _summary_and_fingerprints(folder: Path, settings: MaskSettings, progress: Progress) -> tuple[Summary, str, str]:
    """All that needs the models, which then need not stay in memory while the jobs run."""
    models = load_models(settings, progress)
    described = settings.describe_mask() | {"seed": settings.seed}
    summary = Summary(folder.name, described, models.to_json())
    return summary, models_fingerprint(models), judging_fingerprint(models, settings)


def _private_folders(folder: Path, output: OutputFolder, photos: Path | None, settings: MaskSettings) -> list[Path]:
    """The folders of this computer that a message could name."""
    files = [settings.flame, settings.flame_masks, settings.motion, *settings.references]
    folders = [folder, output.path, photos, settings.models, settings.gallery, cache_folder(), data_folder()]
    parents = [Path(path).resolve().parent for path in (*files, *folders) if path]
    return [*parents, folder, output.path]


def _outputs_without_input(output: OutputFolder, folder: Path, names: Collection[str]) -> Iterator[Row]:
    """The avatars in the output folder whose input is gone or renamed. They could be taken for the rest."""
    for path in list_avatars(output.path):
        name = output.source_of(path.name)
        if name.casefold() in {*names, REPORTS} or folder.is_relative_to(path):
            continue
        record = output.intact_record(name)
        if record and not record.outcome.is_outdated_pass and path.name == record.outcome.output_for(name):
            note = "It is from an earlier run, and its input is no longer among the avatars."
            yield Row(path.name, path.is_dir(), record.outcome.with_warning(note), reused=True)
        else:
            message = "No verdict: it lies in the output folder, and none of this batch's avatars has its name."
            yield Row(path.name, path.is_dir(), Outcome("no_verdict", f"{message} Move it out, or verify it."))


def _collect(job: Job, job_file: Path, attempt: Attempt, output: OutputFolder) -> Outcome:
    """Publishes the attempt's files if they were verified, and removes the job's folder."""
    try:
        if attempt.outcome.verification:
            output.publish(job, attempt.outcome, job_file.with_name(attempt.folder) / OUTPUT)
        return attempt.outcome
    except AegisError as error:
        return Outcome.of_error(error)
    finally:
        shutil.rmtree(job_file.parent, ignore_errors=True)


def _row(avatar: Path, outcome: Outcome, output: OutputFolder, reused: bool = False) -> Row:
    is_named_so = outcome.files and outcome.output_for(avatar.name) == avatar.name
    if not is_named_so and (output.path / avatar.name).exists():
        note = "The output of this name is from an earlier run, and this summary does not cover it."
        outcome = outcome.with_warning(note)
    return Row(avatar.name, avatar.is_dir(), outcome, reused)
