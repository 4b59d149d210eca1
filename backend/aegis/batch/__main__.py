"""`python -m aegis.batch`: masks one avatar of a batch. isolation.py starts it."""

import gc
from dataclasses import asdict, replace
from pathlib import Path

from aegis import __version__
from aegis.batch.job import OUTPUT, Outcome, report_path
from aegis.core.error_codes import Code
from aegis.core.errors import AegisError
from aegis.core.settings import MaskSettings
from aegis.core.types import Progress
from aegis.files.access import file_hash, read_whole, write_atomically
from aegis.jobs.protocol import Request, Result
from aegis.jobs.serving import serve
from aegis.pipeline import avatar_io


def run(request: Request, progress: Progress) -> Result:
    # These take seconds to import.
    from aegis.batch.fingerprints import job_fingerprint, judging_fingerprint, models_fingerprint
    from aegis.pipeline.from_files import open_session
    from aegis.pipeline.masking import mask_and_verify
    from aegis.pipeline.verifying import verify_written
    from aegis.recognition.models import load_models
    from aegis.verification.origin import Origin
    from aegis.verification.reporting.report import Report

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
        # The output folder gets handed on, so nothing in it shows the unmasked face.
        settings = replace(settings, report=folder / report_path(path.name), no_unmasked_pictures=True)
    report = Report.requested(settings, path.name, file.inputs, settings.describe_mask())
    if earlier := request.options.get("earlier_mask"):
        # A copy, so that what has been delivered stays the same to the byte.
        copies = zip(file.targets(Path(earlier)), file.targets(folder / path.name))
        write_atomically({copy: read_whole(source) for source, copy in copies})
        verdict = verify_written(session, file, folder / path.name, report)
    else:
        _, verdict = mask_and_verify(session, settings, file, folder / path.name, report)
    summary = {key: value for key, value in verdict.to_json().items() if key != "view_results"}
    written = sorted(entry for entry in folder.rglob("*") if entry.is_file())
    hashes = {entry.relative_to(folder).as_posix(): file_hash(entry) for entry in written}
    outcome = Outcome(verdict.status, verdict.sentence, summary, hashes, verdict.warnings, aegis=__version__)
    if origin.is_older_mask and not verdict.protected:
        message = f"{outcome.message} It was left as it is: delete it from the output folder, and run the batch again."
        outcome = replace(outcome, message=message)
    return Result(asdict(outcome))


if __name__ == "__main__":
    gc.set_threshold(50_000)  # or each avatar's process goes through the libraries' objects again and again
    serve(run)
