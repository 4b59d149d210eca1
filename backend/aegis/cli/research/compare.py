"""The command that measures how far one picture is from another."""

import math
from argparse import Namespace

import numpy as np

from aegis.cli.console import progress_bars, show
from aegis.cli.options import read_settings
from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.settings import CommonSettings
from aegis.files.images import read_image
from aegis.recognition.catalogue.store import ModelStore
from aegis.recognition.detection.detectors import load_listed_detector
from aegis.recognition.detection.face_search import find_in_photo
from aegis.recognition.gallery.photos import check_same_size
from aegis.views.fidelity import SSIM_WINDOW, measure_fidelity


def compare(options: Namespace) -> int:
    original, masked = read_image(options.original), read_image(options.masked)
    check_same_size(original, masked, options.original, options.masked)
    box = frame = np.array([0, 0, *original.shape[1::-1]])
    if not options.whole:
        with progress_bars() as progress:
            store = ModelStore(read_settings(CommonSettings, options).models, progress=progress)
            faces = find_in_photo(load_listed_detector(store), original)
        if not faces:
            raise InputError(
                Code.NO_FACE, f"No face was found in {options.original}.", "To compare the whole pictures, add --whole."
            )
        box = np.rint(faces[0].box).astype(int).clip(0, np.tile(frame[2:], 2))
    width, height = box[2:] - box[:2]
    if min(width, height) < SSIM_WINDOW:
        raise InputError(
            Code.FRAMES_DO_NOT_FIT,
            f"SSIM needs at least {SSIM_WINDOW} pixels each way, and there are {width} x {height}.",
        )
    fidelity = measure_fidelity(original, masked, box)
    result = {
        "ssim": fidelity.ssim,
        "psnr": fidelity.psnr if math.isfinite(fidelity.psnr) else None,
        "box": box.tolist(),
    }
    where = "the whole picture" if options.whole else f"the face's box, {width} x {height} px from {box[0]}, {box[1]}"
    show(options, result, [f"SSIM {fidelity.ssim:.4f}, PSNR {fidelity.psnr:.2f} dB, in {where}"])
    return 0
