"""A preview of a masked avatar's file, for the command and the API."""

from dataclasses import replace
from itertools import count, repeat
from pathlib import Path

from aegis.avatar.avatar import Avatar
from aegis.avatar.mark import Mark
from aegis.avatar.mask import Mask
from aegis.core.settings import SheetSettings
from aegis.core.types import Progress
from aegis.pipeline import avatar_io
from aegis.pipeline.from_files import open_existing_mask
from aegis.pipeline.previews import layouts
from aegis.pipeline.previews.writing import Previewed, check_preview_output, is_video, write_preview
from aegis.pipeline.session import AvatarSession, head_of
from aegis.recognition.models import load_models_for_checking
from aegis.verification.matching.same_avatar import separate_mask
from aegis.verification.origin import Origin
from aegis.verification.verdict import Verdict
from aegis.views.sampling import Subject


def preview_file(path: Path, output: Path, settings: SheetSettings, progress: Progress) -> Verdict:
    file, masked = avatar_io.load(path, settings)
    original_file, original = avatar_io.load(settings.original, settings) if settings.original else (file, None)
    check_preview_output(output, [*file.inputs, *original_file.inputs, *settings.input_files()])
    clip = masked.clip(settings.clip) if settings.clip or settings.motion else None
    previewed = _previewed(masked, original, settings, progress)
    subject = previewed.subject
    sizes = settings.sizes
    if not is_video(output):
        if clip:
            poses = list(layouts.frames_of(subject.avatar, clip, layouts.spread(len(clip), sizes.sheet_rows)))
        else:
            poses = layouts.expressions(subject.avatar, sizes)
        return write_preview(previewed, layouts.angle_sheet(subject, poses, sizes), output, progress)
    fps = layouts.TURNTABLE_FPS
    if clip:
        frames = (round(number * (clip.fps or fps) / fps) % len(clip) for number in count())
        endless = layouts.frames_of(subject.avatar, clip, frames)
    else:
        endless = repeat(layouts.NamedPose("", subject.avatar.gaussians))
    return write_preview(previewed, layouts.turntable(subject, endless, fps, sizes), output, progress)


def _previewed(masked: Avatar, original: Avatar | None, settings: SheetSettings, progress: Progress) -> Previewed:
    if original:
        session, (unmasked, mask) = open_existing_mask(original, masked, settings, progress)
        if session.subject.avatar.gaussians.has_harmonics and not masked.gaussians.has_harmonics:
            session.fold_harmonics()
            unmasked, mask = separate_mask(session.subject.avatar, masked)
        return Previewed(replace(session.subject, avatar=unmasked), mask, session, has_original=True)
    if not settings.references:
        return Previewed(Subject(masked, head_of(masked.gaussians, settings)), Mask.of(masked), None, False)
    models = load_models_for_checking(settings, masked.mark, progress)
    origin = Origin.of_existing_mask(settings, masked.mark)
    known_as_mask = replace(masked, mark=masked.mark or Mark())  # so only the photos stand for the owner
    session = AvatarSession(known_as_mask, settings, progress, models=models, origin=origin)
    return Previewed(session.subject, Mask.of(masked), session, has_original=False)
