"""The jobs that need no avatar: looking after the face models, and encoding a playblast."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from aegis.core.settings import MaskSettings
from aegis.core.types import Array, Progress
from aegis.files.access import check_output, write_atomically
from aegis.files.user_folders import thresholds_folder
from aegis.files.video import encode_mp4
from aegis.jobs.protocol import Request, Result


def models(request: Request, progress: Progress) -> Result:
    """Names the models that a mask would have to download, after fetching them if the request says so."""
    from aegis.recognition.catalogue.store import ModelStore  # slow to import

    settings = request.settings_as(MaskSettings)
    store = ModelStore(settings.models, settings.offline, progress)
    listed = store.models
    detector = str(listed.detector)
    names = dict.fromkeys([*settings.recognizers, *listed.optimize, *listed.held_out, *settings.held_out])
    wanted = [(detector, store.detector_spec(detector)), *((name, store.recognizer_spec(name)) for name in names)]
    if settings.is_default_method:
        wanted.append(store.chosen_landmarker())
    # Nothing downloads a file that the user's own list lacks, and this names it.
    store.fetch_all([(name, spec) for name, spec in wanted if request.options["fetch"] or store.is_own(spec)])
    missing = [name for name, spec in wanted if not store.is_present(spec)]
    return Result({"missing": missing, "thresholds": str(thresholds_folder().absolute())})


def playblast(request: Request, progress: Progress) -> Result:
    """Encodes the pictures while Blender draws them."""
    output = Path(request.options["path"])
    count = request.options["count"]
    check_output(output, ())

    def pictures() -> Iterator[Array]:  # (H, W, 3) uint8
        for number in range(count):
            path = request.wait_for(f"picture-{number}.npy")
            yield np.load(path, allow_pickle=False)
            path.unlink()
            progress("Encoding", number + 1, count)

    sound = request.wait_for("sound.wav") if request.options["has_sound"] else None
    video = encode_mp4(pictures(), request.options["fps"], sound)
    progress("Saving", 0, 1)  # the last chance to cancel
    write_atomically({output: video})
    return Result()


JOBS: dict[str, Callable[[Request, Progress], Result]] = {"models": models, "playblast": playblast}
