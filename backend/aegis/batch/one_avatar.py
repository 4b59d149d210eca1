"""The work on one avatar of a batch. It leaves the files that are to be published in the job's folder."""

from dataclasses import asdict, replace
from pathlib import Path

from aegis import __version__
from aegis.batch.fingerprints import job_fingerprint, judging_fingerprint, models_fingerprint
from aegis.batch.job import OUTPUT, Outcome, report_path
from aegis.core.error_codes import Code
from aegis.core.errors import AegisError
from aegis.core.settings import MaskSettings
from aegis.core.types import Progress
from aegis.files.access import file_hash, read_whole, write_atomically
from aegis.formats.registry import open_avatar
from aegis.jobs.protocol import Request, Result
from aegis.pipeline import avatar_io
from aegis.pipeline.delivery.portraits import portraits, thumbnail
from aegis.pipeline.from_files import open_session
from aegis.pipeline.harmonics import drop_harmonics_that_show_owner
from aegis.pipeline.masking import mask_and_verify
from aegis.pipeline.output import Output
from aegis.pipeline.verifying import verify_written
from aegis.recognition.models import load_models
from aegis.verification.origin import Origin
from aegis.verification.reporting.report import Report


def mask_or_verify_again(request: Request, progress: Progress) -> Result:
    settings = request.settings_as(MaskSettings)
    path = Path(request.options["avatar"])
    folder = request.folder / OUTPUT
    file = avatar_io.open_and_warn(path)
    original = avatar_io.read(file, settings)
    origin = replace(Origin.of_new_mask(settings), is_older_mask=request.options["is_older_mask"])
    file, session = open_session(file, original, settings, progress, load_models(settings, progress), origin)
    fingerprint = job_fingerprint(file, settings, models_fingerprint(session.models))
    judging = judging_fingerprint(session.models, settings)
    if (fingerprint, judging) != (request.options["fingerprint"], request.options["judging"]):
        raise AegisError(
            Code.BATCH_CHANGED,
            "The avatar, photos, models or version of AEGIS are not those that the batch started with.",
            "Give every worker the same ones, and run the batch again.",
        )
    if request.options["report"]:
        settings = replace(settings, report=folder / report_path(path.name))
    report = Report.requested(settings, file.inputs, settings.describe_mask())

    draft = request.folder / "draft" / path.name
    earlier = request.options["earlier_mask"]
    if earlier:  # a copy, so that what has been delivered stays the same to the byte
        file = open_avatar(Path(earlier))
        write_atomically({copy: read_whole(source) for source, copy in zip(file.inputs, file.targets(draft))})
        verdict = verify_written(session, file, draft, report and report.about(file.targets(draft)))
    else:
        drop_harmonics_that_show_owner(session, file)
        _, verdict = mask_and_verify(session, settings, file, draft, report)
    output = Output(file, folder / path.name).take(draft, None if verdict.protected else "unprotected")

    masked = avatar_io.read(open_avatar(file.targets(draft)[0]), settings).gaussians
    written = sorted(entry for entry in folder.rglob("*") if entry.is_file())
    outcome = Outcome(
        verdict.status,
        verdict.sentence,
        verification={key: value for key, value in verdict.to_json().items() if key != "view_results"},
        files={entry.relative_to(folder).as_posix(): file_hash(entry) for entry in written},
        warnings=verdict.warnings,
        aegis=__version__,
        output=output.name,
        has_names=settings.keep_names or bool(earlier),
        thumbnail=thumbnail(masked, session.subject.head),
        portraits=portraits(masked, session.subject.head) if verdict.protected else [],
    )
    if origin.is_older_mask and not verdict.protected:
        advice = f"It is now {output.name}: delete that from the output folder, and run the batch again."
        outcome = replace(outcome, message=f"{outcome.message} {advice}")
    return Result(asdict(outcome))
