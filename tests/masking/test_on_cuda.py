import gc
from dataclasses import replace

import numpy as np
import pytest
import torch

import aegis
from aegis.errors import AegisError
from aegis.masking.device_proof import proven_device
from aegis.masking.gain_jitter import GainJitter
from aegis.masking.methods import find_mask
from aegis.recognition.cuda_graphs import as_cuda_graph
from aegis.recognition.differentiable import DifferentiableRecognizer
from aegis.render.devices import ON_CPU, ON_CUDA_SPARSE
from aegis.settings import MaskSettings
from aegis.verification import criteria

pytestmark = pytest.mark.cuda


@pytest.mark.parametrize("device", ["cuda", "cuda-sparse"])
@pytest.mark.parametrize(
    "settings",
    [{"steps": 60}, {"steps": 60, "reshape": 8}, {"method": "momentum", "epsilon": 0.3}],
    ids=["default", "reshaped", "momentum"],
)
def test_a_mask_made_on_the_gpu_protects(masked, checked, device, settings):
    assert criteria.status(checked(masked(device=device, **settings))) == "protected"


@pytest.mark.parametrize("method", ["perceptual", "pgd"])
def test_a_sound_gpu_passes_its_proof(session, method):
    assert proven_device("cuda-sparse", session.models.optimised, method) is ON_CUDA_SPARSE


def test_the_default_method_holds_against_two_recognizers_on_the_gpu(shared, tmp_path):
    james, models = shared / "avatars/james.zip", shared / "recognizers"
    verdict = aegis.mask(james, tmp_path / "masked.zip", models=models, device="cuda-sparse")
    assert [each["held_out"] for each in verdict.to_json()["recognizers"]] == [False] * 2 + [True] * 4
    assert verdict.protected


@pytest.mark.parametrize("method", ["perceptual", "pgd"])
def test_recognizers_may_run_apart_from_the_renderer_as_they_do_with_mps(session, method):
    inputs = session.mask_inputs(MaskSettings(method=method, steps=2, device="cpu"))
    apart = replace(inputs, device=replace(ON_CPU, recognizer_device=torch.device("cuda")))
    first, second = ((find_mask(each).dc - session.subject.avatar.gaussians.dc).ravel() for each in (inputs, apart))
    assert np.corrcoef(first, second)[0, 1] > 0.7


def test_a_cuda_graph_follows_the_jittered_gains_and_the_gradients_momentum(session):
    batches = torch.rand(3, 2, 3, 112, 112, generator=torch.manual_seed(0)).cuda()

    def gradients(record):
        network = DifferentiableRecognizer(session.models.optimised[0], torch.device("cuda"))
        momentum, jittered = network.add_feature_momentum(), GainJitter(network, np.random.default_rng(0), batches[0])
        run = as_cuda_graph(jittered, batches[0]) if record else jittered
        assert (run is not jittered) == record
        momentum.reset()
        for batch in batches:
            jittered.resample()
            embeddings = run(crops := batch.clone().requires_grad_())
            yield torch.autograd.grad(embeddings[:, 0].sum(), crops)[0].flatten().clone()

    for recorded, eager in zip(list(gradients(True)), gradients(False), strict=True):
        assert torch.cosine_similarity(recorded, eager, dim=0) > 0.999


def test_a_cuda_graph_outlives_the_callers_hold_on_the_network(session):
    def network():
        return DifferentiableRecognizer(session.models.optimised[0], torch.device("cuda"))

    crops = torch.rand(2, 3, 112, 112, device="cuda", requires_grad=True)
    run = as_cuda_graph(network(), crops)
    gc.collect()
    torch.cuda.empty_cache()
    assert torch.cosine_similarity(run(crops), network()(crops)).min() > 0.999


def test_a_network_that_waits_for_the_gpu_runs_without_a_graph():
    def scaled(x):
        return x / float(x.detach().max())

    assert as_cuda_graph(scaled, torch.ones(2, device="cuda")) is scaled


def test_running_out_of_gpu_memory_gives_a_message(masked):
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 2**23) / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(AegisError, match="GPU has run out of memory"):
            masked(device="cuda-sparse")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
