"""Masks one avatar into a job's folder, and verifies the files as written."""

from pathlib import Path

from aegis.batch.fingerprints import job_fingerprint, models_fingerprint
from aegis.batch.job import Job, Outcome, report_path
from aegis.common import Progress
from aegis.errors import AegisError
from aegis.formats.registry import open_avatar
from aegis.jobs.reporting import Report
from aegis.jobs.workbench import AvatarSession
from aegis.recognition.store import file_hash


def mask_and_verify(job: Job, folder: Path, progress: Progress) -> Outcome:
    settings, name = job.settings, job.avatar.name
    file = open_avatar(job.avatar)
    bench = AvatarSession(file.read(settings.flame), settings.check, progress)
    if job_fingerprint(file, settings, models_fingerprint(bench.models)) != job.fingerprint:
        raise AegisError(
            "The avatar, photos, models or version of AEGIS are not those that the batch started with. "
            "Give every worker the same ones, and run the batch again."
        )
    file.write(bench.mask(settings.mask, settings.flame.masks), folder / name)
    verification = bench.verify(open_avatar(folder / name).read(settings.flame))
    if settings.reports:
        # The output folder gets handed on, so nothing in it shows the unmasked face.
        report = Report(folder / report_path(name), name, unmasked_pictures=False)
        report.write(verification, bench.examiner, bench.models, settings.mask.described() | settings.check.described())
    written = sorted(path for path in folder.rglob("*") if path.is_file())
    return Outcome(
        status=verification.status,
        message=verification.verdict,
        verification={key: value for key, value in verification.to_json().items() if key != "view_results"},
        files={path.relative_to(folder).as_posix(): file_hash(path) for path in written},
    )
