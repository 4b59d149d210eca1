"""The commands that look after the models and the installation."""

import logging
import platform
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aegis import __version__
from aegis.cli.console import progress_bars, show
from aegis.cli.options import read_settings
from aegis.core.error_codes import Code
from aegis.core.errors import AegisError, InputError, Message
from aegis.core.settings import CommonSettings, MaskSettings, as_flag
from aegis.recognition.catalogue.specs import ModelFile
from aegis.recognition.catalogue.store import ModelStore

if TYPE_CHECKING:
    from aegis.recognition.recognizers import Recognizer

log = logging.getLogger(__name__)


def _roles_by_default(store: ModelStore) -> dict[str, str]:
    models = store.models
    optimised, held_out = dict.fromkeys(models.optimize, "optimised on"), dict.fromkeys(models.held_out, "held out")
    return {str(models.detector): "detects", str(models.landmarker): "outlines"} | held_out | optimised


def models(options: Namespace) -> int:
    with progress_bars() as progress:
        store = ModelStore(read_settings(CommonSettings, options).models, progress=progress)
        defaults, specs = _roles_by_default(store), {name: spec for _, name, spec in store.models.files()}
        if unknown := [name for name in options.names if name not in specs]:
            raise InputError(
                Code.UNKNOWN_NAME, f"There is no model {unknown[0]!r}.", f"Choose from: {', '.join(specs)}."
            )
        names = options.names or (defaults if options.action == "fetch" else specs)
        if options.action == "fetch":
            store.fetch_all([(name, specs[name]) for name in names])
            for name in names:
                store.fetch(name, specs[name])  # checks the files that were already there
    listed = [(role, name, spec) for role, name, spec in store.models.files() if name in names]
    entries: list[dict[str, Any]] = [
        {
            "name": name,
            "role": role,
            "default": defaults.get(name),
            "present": store.is_present(spec),
            "path": str(store.location(spec)),
            "threshold": getattr(spec, "threshold", None),
            "licence": spec.licence,
            "licence_caveat": spec.licence_caveat,
            "commercial": spec.commercial,
        }
        for role, name, spec in listed
    ]
    layout = "{:<15} {:<11} {:<13} {:<8} {:<10} {}".format
    lines = [layout("Name", "Role", "By default", "On disk", "Threshold", "Licence")]
    for entry, (_, _, spec) in zip(entries, listed):
        present, threshold = "yes" if entry["present"] else "no", entry["threshold"] or "-"
        lines.append(layout(entry["name"], entry["role"], entry["default"] or "-", present, threshold, spec.terms))
    show(options, {"models": entries}, lines)
    return 0


def doctor(options: Namespace) -> int:
    """Runs each part of the installation once. It downloads nothing."""
    settings = read_settings(MaskSettings, options)
    store = ModelStore(settings.models, offline=True)
    libraries = _check("Libraries", _libraries)
    optimised: list[Recognizer] = []  # those that run, which a GPU is then tried on
    of_models = [
        _check(f"Model {name}", partial(_try_model, store, name, role, optimised.append))
        for name, role in _roles_by_default(store).items()
    ]
    gpu: dict[str, Any] = {"used": False, "fault": None}
    checks = [libraries, _check("Rendering", partial(_try_device, settings, optimised, gpu)), *of_models]
    if settings.flame:
        checks.append(_check("FLAME", partial(_try_flame, Path(settings.flame))))
    healthy = all(check["ok"] for check in checks)
    lines = [f"{'ok  ' if check['ok'] else 'FAIL'} {check['name']}: {check['detail']}" for check in checks]
    report = {"aegis": __version__, "ok": healthy, "checks": checks, "gpu": gpu}
    show(options, report, [f"aegis {__version__}", *lines])
    return 0 if healthy else 1


def _check(name: str, trial: Callable[[], str]) -> dict[str, Any]:
    try:
        return {"name": name, "ok": True, "detail": trial()}
    except Exception as error:  # a broken installation fails in arbitrary ways, and reporting them is the job
        detail = error.message.worded(as_flag) if isinstance(error, AegisError) else str(error)
        return {"name": name, "ok": False, "detail": detail}


def _libraries() -> str:
    for module in ("av", "cv2", "insightface", "numba", "onnxruntime", "torch"):
        import_module(module)  # finds a missing system library
    names = ("torch", "numpy", "numba", "onnxruntime", "insightface", "gsplat")
    return ", ".join([f"Python {platform.python_version()}", *(f"{name} {version(name)}" for name in names)])


def _try_device(settings: MaskSettings, recognizers: Sequence["Recognizer"], gpu: dict[str, Any]) -> str:
    """Names the device that a mask would take. Notes in `gpu` whether that is one, and else why a GPU was refused."""
    from aegis.masking.gpu.device_proof import choose_device
    from aegis.render.devices import ON_CPU, trial_render

    trial_render(ON_CPU)
    faults: list[Message] = []
    device = choose_device(settings.device, recognizers, afresh=True, warn=faults.append)
    for fault in faults:
        log.warning(fault)
    gpu["used"] = device.is_gpu
    if faults and not device.is_gpu:
        gpu["fault"] = faults[-1].cause
    return ", ".join(filter(None, [device.description, device.identify()]))


def _try_model(store: ModelStore, name: str, role: str, keep_optimised: Callable[["Recognizer"], None]) -> str:
    import torch

    from aegis.recognition.detection.detectors import load_detector
    from aegis.recognition.detection.landmarker import load_landmarker
    from aegis.recognition.differentiable import DifferentiableRecognizer
    from aegis.recognition.recognizers import load_recognizer

    spec: ModelFile
    if role == "detects":
        spec = store.detector_spec(name)
    elif role == "outlines":
        _, spec = store.chosen_landmarker()
    else:
        spec = store.recognizer_spec(name)
    if not store.is_own(spec) and not store.is_present(spec):
        raise InputError(
            Code.MODEL_MISSING, "not downloaded yet.", "Run `aegis models fetch`, or name a model folder with --models."
        )
    if role == "detects":
        load_detector(store, name)
    elif role == "outlines":
        load_landmarker(store)
    else:
        recognizer = load_recognizer(store, name)
        if role == "optimised on":
            DifferentiableRecognizer(recognizer, torch.device("cpu"))
            keep_optimised(recognizer)
    return f"runs ({role})"


def _try_flame(path: Path) -> str:
    from aegis.formats.flame.pickles import read_flame_model

    return f"{len(read_flame_model(path).template):,} vertices"
