"""Runs the jobs that have no result yet, and keeps the summary up to date."""

import logging
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from aegis.batch.fingerprints import models_fingerprint
from aegis.batch.isolation import Attempt, Executor
from aegis.batch.job import OUTPUT, Job, Outcome
from aegis.batch.planning import check_name, find_avatars, left_out, plan_job
from aegis.batch.state import OutputFolder
from aegis.batch.summary import Row, Summary
from aegis.common import Progress
from aegis.errors import AegisError, explaining_system_errors
from aegis.recognition.models import load_models
from aegis.settings import MaskSettings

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
    summary.left_out = left_out(folder, avatars, output)
    with output.locked():
        jobs, names = {}, set[str]()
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
            if outcome := output.reusable(job):
                summary.put(replace(_row(avatar, outcome, output), reused=True))
            else:
                summary.put(_row(avatar, _WAITING, output))
                jobs[output.write_job(job)] = job
        progress("Reading avatars", len(avatars), len(avatars))
        summary.write(output.path)  # before any file changes, so that no earlier summary describes a newer file
        log.info(f"{len(jobs)} of {len(avatars)} avatars to mask.")
        for done, (job_file, attempt) in enumerate(execute(list(jobs)) if jobs else (), 1):
            job = jobs[job_file]
            outcome = _collect(job, job_file, attempt, output)
            summary.put(_row(job.avatar, outcome, output))
            log.info(f"[{done}/{len(jobs)}] {job.avatar.name}: {outcome.message}")
            with suppress(AegisError):  # on Windows, a spreadsheet may hold the CSV open for a while
                summary.write(output.path)
        summary.write(output.path)
    return summary


def _new_summary(folder: Path, settings: MaskSettings, progress: Progress) -> tuple[Summary, str]:
    models = load_models(settings, progress)
    described = settings.describe_mask() | {"seed": settings.seed}
    return Summary(folder.name, described, models.to_json()), models_fingerprint(models)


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
