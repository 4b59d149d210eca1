"""The jobs that turn files and stored sources into arrays for Blender. They load no torch, nor SciPy for a PLY."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from aegis.avatar import arkit
from aegis.avatar.avatar import Avatar
from aegis.avatar.extras import ColourCopies
from aegis.avatar.gaussians import SH_CODING
from aegis.avatar.mask import Mask
from aegis.avatar.rig import Clip, Rig
from aegis.core.settings import CommonSettings, ViewSettings
from aegis.core.types import Array
from aegis.formats.avatar_file import AvatarFile, FlameFiles
from aegis.formats.lam.lam_file import LamFile
from aegis.formats.motions import check_motion, motion_clip
from aegis.jobs.protocol import Request, Result
from aegis.jobs.worker import stored_source
from aegis.pipeline import avatar_io
from aegis.pipeline.delivery.aliases import note_alias, users_key
from aegis.pipeline.scene.trim import Trim

log = logging.getLogger(__name__)

_FACE_JOINTS = ("jaw", "eye.L", "eye.R")  # FLAME's


def import_avatar(request: Request) -> Result:
    file, avatar = avatar_io.load(request.options["path"], request.settings_as(CommonSettings))
    file = file.unzipped()
    if request.options.get("strip_extras"):
        file, avatar = _stripped(file, avatar, request)
    rgb = Mask.of(avatar).rgb
    extras = [extra for extra in file.extras(ColourCopies(rgb, rgb)) if extra.blocks]
    # The stored source then tells every later job, also on a computer whose list of masks lacks it.
    file.mark = avatar_io.mark_of(avatar)
    file.was_misread = False
    local = avatar.rigging.binding.local if avatar.rigging else avatar.gaussians
    result = Result(
        {
            "name": file.name,
            "kind": file.kind,
            "suffix": file.suffix,
            "inputs": [str(path.absolute()) for path in file.inputs],
            "mark": file.mark.to_json() if file.mark else None,
            "extras": [extra.name for extra in extras],
            "gain": avatar.coding.gain,
            "bias": avatar.coding.bias,
            "binding": avatar.rigging.binding.kind if avatar.rigging else "none",
        },
        {
            "source": stored_source.pack(file, len(local)),
            **geometry_arrays(avatar),
            "opacities": local.opacities,
            "colours": avatar.colours,
            "harmonics": np.ascontiguousarray(local.sh_rest.transpose(1, 0, 2), np.float32),  # (K, N, 3)
        },
    )
    if file.colour_step:
        log.info(f"This format rounds colours to {file.colour_step}. Masks and verdicts allow for that.")
    if avatar.rigging:
        result.arrays["index"] = avatar.rigging.binding.index
        _add_rig(result, avatar.rigging.rig)
        _add_clips(result, avatar.rigging.rig, avatar.rigging.clips)
    return result


def geometry_arrays(avatar: Avatar) -> dict[str, Array]:
    local = avatar.rigging.binding.local if avatar.rigging else avatar.gaussians
    return {"means": avatar.gaussians.means, "offsets": local.means, "quats": local.quats, "scales": local.scales}


def _stripped(file: AvatarFile, avatar: Avatar, request: Request) -> tuple[AvatarFile, Avatar]:
    from aegis.pipeline.extras import strip_extras  # these take seconds to import
    from aegis.recognition.catalogue.store import ModelStore
    from aegis.recognition.detection.detectors import load_listed_detector

    settings = request.settings_as(ViewSettings)
    store = ModelStore(settings.models, settings.offline)
    return strip_extras(file, avatar, settings, load_listed_detector(store))


def import_flame(request: Request) -> Result:
    from aegis.formats.flame.pickles import read_flame_model

    path = Path(request.options["path"])
    result = Result({"name": path.stem})
    _add_rig(result, read_flame_model(path).rig())
    return result


def import_motion(request: Request) -> Result:
    options = request.options
    path = Path(options["path"])
    file = stored_source.unpack(request.arrays["source"], request.folder / "source")
    check_motion(path, file)
    rig = _rig_of(file, request)
    clip, warnings = motion_clip(path, rig, options.get("frame_rate") or None, options.get("mirror", False))
    for warning in warnings:
        log.warning(warning)
    result = Result()
    _add_clips(result, rig, [_scaled(clip, rig, options.get("strength", 1), options.get("head_strength", 1))])
    return result


def fit_sliders(request: Request) -> Result:
    """For a FLAME rig from before they came with it."""
    result = Result()
    _add_sliders(result, _rig_of(stored_source.unpack(request.arrays["source"], request.folder / "source"), request))
    return result


def _rig_of(file: AvatarFile, request: Request) -> Rig:
    rigging = avatar_io.read(file, request.settings_as(CommonSettings)).rigging
    assert rigging
    return rigging.rig


def remove_names(request: Request) -> Result:
    """Gives each stored avatar an alias, and its source without names, and without what is cut off."""
    result = Result({"avatars": [], "key": str(users_key())})
    for number, entry in enumerate(request.options["avatars"]):
        file = stored_source.unpack(request.arrays[f"source{number}"], request.folder / f"source{number}")
        file.strip_names()
        trim = Trim(*(request.arrays[f"{name}{number}"] for name in ("opacities", "is_cut", "is_deleted")))
        shares = trim.shares(file, file.stored_gaussians().opacities)
        if shares is not None:
            file, _ = file.trimmed(shares, Mask(np.zeros((len(shares), 3), np.float32), SH_CODING))
            result.arrays[f"is_kept{number}"] = shares > 0
            result.arrays[f"opacities{number}"] = file.stored_gaussians().opacities
        result.arrays[f"source{number}"] = stored_source.pack(file, len(file.stored_gaussians()))
        rigging = file.read(FlameFiles()).rigging if isinstance(file, LamFile) else None  # FLAME's names are fixed
        row = note_alias(entry["alias"], entry["name"], entry["files"])
        result.info["avatars"].append(
            {
                "alias": row.alias,
                "former_name": row.name,
                "former_files": row.sources,
                "bones": rigging.rig.joint_names if rigging else (),
                "shapes": rigging.rig.shape_names if rigging else (),
                "clips": [clip.name for clip in rigging.clips] if rigging else ["motion"],
            }
        )
    return result


def _scaled(clip: Clip, rig: Rig, face: float, head: float) -> Clip:
    of_face = [rig.flame_joint(name) for name in _FACE_JOINTS]
    joints = np.array([face if joint in of_face else head for joint in range(len(rig.joints))])[:, None]
    return Clip(clip.name, clip.fps, face * clip.shape_weights, joints * clip.rotations, joints * clip.translations)


def _add_rig(result: Result, rig: Rig) -> None:
    result.info.update(shape_names=rig.shape_names, joint_names=rig.joint_names)
    for name in ("vertices", "triangles", "shapes", "parents", "joints", "weights", "correctives"):
        result.arrays[name] = getattr(rig, name)
    _add_sliders(result, rig)


def _add_sliders(result: Result, rig: Rig) -> None:
    result.info["slider_names"] = arkit.SHAPE_NAMES if rig.is_flame else ()
    result.arrays["sliders"] = arkit.slider_shapes(rig) if rig.is_flame else rig.shapes[:0]


def _add_clips(result: Result, rig: Rig, clips: Sequence[Clip]) -> None:
    result.info["clips"] = [{"name": clip.name, "fps": clip.fps} for clip in clips]
    for number, clip in enumerate(clips):
        locations = clip.translations  # (T, J, 3)
        if rig.joint_shapes.any():  # Blender's bones turn about fixed pivots, where FLAME's expressions move the joints
            locations = np.array([rig.pivot_translations(clip.pose(frame)) for frame in range(len(clip))])
        result.arrays[f"clip{number}_locations"] = locations
        result.arrays[f"clip{number}_quats"] = _continuous_quats(clip.rotations)
        result.arrays[f"clip{number}_shape_weights"] = clip.shape_weights


def _continuous_quats(rotations: Array) -> Array:  # (T, J, 3) axis-angle -> (T, J, 4) wxyz
    """Each quaternion takes the sign nearer to the one before, so that interpolation takes the shorter arc."""
    from scipy.spatial.transform import Rotation

    quats = Rotation.from_rotvec(rotations.reshape(-1, 3)).as_quat(scalar_first=True).reshape(len(rotations), -1, 4)
    flips = np.where((quats[1:] * quats[:-1]).sum(axis=2, keepdims=True) < 0, -1, 1)  # (T - 1, J, 1)
    quats[1:] *= np.cumprod(flips, axis=0)
    return quats


JOBS: dict[str, Callable[[Request], Result]] = {
    "import_avatar": import_avatar,
    "import_flame": import_flame,
    "import_motion": import_motion,
    "fit_sliders": fit_sliders,
    "remove_names": remove_names,
}
