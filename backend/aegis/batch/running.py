"""Runs the jobs that have no result yet, and keeps the summary up to date."""

import logging
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from aegis.batch.fingerprints import models_fingerprint
from aegis.batch.isolation import Attempt, Executor
from aegis.batch.job import OUTPUT, REPORTS, Job, Outcome
from aegis.batch.planning import check_name, find_avatars, left_out, plan_job
from aegis.batch.state import OutputFolder
from aegis.batch.summary import Row, Summary
from aegis.core.errors import AegisError, explaining_system_errors
from aegis.core.settings import MaskSettings
from aegis.core.types import Progress
from aegis.files.user_folders import cache_folder, data_folder
from aegis.formats.registry import list_avatars
from aegis.recognition.models import load_models

log = logging.getLogger(__name__)

_WAITING = Outcome("waiting", "Not done yet. If the batch has stopped, run it again.")


def run_batch(
    folder: Path,
    output: OutputFolder,
    settings: MaskSettings,
    reports: bool,
    photos: Path | None,
    execute: Executor,
    progress: Progress,
) -> Summary:
    avatars = find_avatars(folder, output)
    # A fault in the models is reported once, and not for each avatar.
    summary, models = _new_summary(folder, settings, progress)
    summary.private_folders = _private_folders(folder, output, photos, settings)
    summary.left_out = left_out(folder, avatars, output)
    with output.locked():
        jobs, seconds, names = {}, {}, set[str]()
        for done, avatar in enumerate(avatars):
            progress("Reading avatars", done, len(avatars))
            try:
                with explaining_system_errors():
                    check_name(avatar.name, names)
                    job = plan_job(avatar, settings, reports, photos, models)
            except AegisError as error:
                failure = Outcome.of_error(error)
                summary.put(_row(avatar, failure, output))
                # A name may not be valid Unicode.
                log.warning(f"{avatar.name}: {failure.message}".encode(errors="replace").decode())
                continue
            outcome = output.reusable(job)
            if outcome and not outcome.is_outdated_pass:
                summary.put(replace(_row(avatar, outcome, output), reused=True))
                continue
            job = replace(job, earlier_mask=output.path / avatar.name) if outcome else job
            summary.put(_row(avatar, _WAITING, output))
            jobs[job_file := output.write_job(job)] = job
            seconds[job_file] = outcome.seconds if outcome else None
        for row in _earlier_outputs(output, folder, {avatar.name.casefold() for avatar in avatars}):
            summary.put(row)
        progress("Reading avatars", len(avatars), len(avatars))
        summary.write(output.path)  # before any file changes, so that no earlier summary describes a newer file
        log.info(f"{len(jobs)} of {len(avatars)} avatars to mask.")
        for done, (job_file, attempt) in enumerate(execute(list(jobs)) if jobs else (), 1):
            job = jobs[job_file]
            if job.earlier_mask:  # the time that counts is the mask's
                attempt = replace(attempt, outcome=replace(attempt.outcome, seconds=seconds[job_file]))
            outcome = _collect(job, job_file, attempt, output)
            summary.put(replace(_row(job.avatar, outcome, output), reused=bool(job.earlier_mask and outcome.files)))
            log.info(f"[{done}/{len(jobs)}] {job.avatar.name}: {outcome.message}")
            with suppress(AegisError):  # on Windows, a spreadsheet may hold the CSV open for a while
                summary.write(output.path)
        summary.write(output.path)
    return summary


def _new_summary(folder: Path, settings: MaskSettings, progress: Progress) -> tuple[Summary, str]:
    models = load_models(settings, progress)
    described = settings.describe_mask() | {"seed": settings.seed}
    return Summary(folder.name, described, models.to_json()), models_fingerprint(models)


def _private_folders(folder: Path, output: OutputFolder, photos: Path | None, settings: MaskSettings) -> list[Path]:
    files = [settings.flame, settings.flame_masks, settings.motion, *settings.references]
    folders = [folder, output.path, photos, settings.models, settings.gallery, cache_folder(), data_folder()]
    return [Path(each).resolve().parent for each in (*files, *folders) if each] + [folder, output.path]


def _earlier_outputs(output: OutputFolder, folder: Path, names: Collection[str]) -> Iterator[Row]:
    """The avatars in the output folder whose input is gone or renamed. They would be delivered with the rest."""
    for path in list_avatars(output.path):
        if path.name.casefold() in {*names, REPORTS} or folder.is_relative_to(path):
            continue
        record = output.intact_record(path.name)
        if record and not record.outcome.is_outdated_pass:
            note = "It is from an earlier run, and its input is no longer among the avatars."
            yield Row(
                path.name, path.is_dir(), replace(record.outcome, warnings=(*record.outcome.warnings, note)), True
            )
        else:
            message = "No verdict: it lies in the output folder, and none of this batch's avatars has its name."
            yield Row(path.name, path.is_dir(), Outcome("no_verdict", f"{message} Move it out, or verify it."))


def _collect(job: Job, job_file: Path, attempt: Attempt, output: OutputFolder) -> Outcome:
    try:
        if attempt.outcome.verification:
            output.publish(job, attempt.outcome, job_file.with_name(attempt.folder) / OUTPUT)
        return attempt.outcome
    except AegisError as error:
        return Outcome.of_error(error)
    finally:
        shutil.rmtree(job_file.parent, ignore_errors=True)


def _row(avatar: Path, outcome: Outcome, output: OutputFolder) -> Row:
    if not outcome.files and (output.path / avatar.name).exists():
        note = "The output of this name is from an earlier run, and this summary does not cover it."
        outcome = replace(outcome, warnings=(*outcome.warnings, note))
    return Row(avatar.name, avatar.is_dir(), outcome)
