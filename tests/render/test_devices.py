from dataclasses import replace

import pytest
import torch

from aegis.errors import AegisError, InputError
from aegis.files.access import parsing
from aegis.render import devices
from aegis.render.devices import ON_CPU, choose_device, reporting_gpu_faults, trial_render
from aegis.render.sparse_crops import SparseCrops


class DimCrops(SparseCrops):
    def crops(self, *arguments):
        return {name: 0.9 * crop for name, crop in super().crops(*arguments).items()}


def pretend(monkeypatch, cuda=False, mps=False, **stand_ins):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    for name, renderer in stand_ins.items():
        monkeypatch.setattr(devices, name, replace(ON_CPU, new_renderer=renderer, description=name))


@pytest.mark.parametrize("name", ["cuda", "cuda-sparse", "mps"])
def test_without_a_gpu_the_cpu_is_chosen_and_asking_for_one_gets_a_message(monkeypatch, name):
    pretend(monkeypatch)
    assert choose_device("auto") is ON_CPU
    with pytest.raises(InputError, match='Use `device="cpu"'):
        choose_device(name)


def test_auto_neither_compiles_nor_takes_apples_gpu(monkeypatch):
    pretend(monkeypatch, cuda=True, ON_GSPLAT=SparseCrops, ON_CUDA_SPARSE=SparseCrops)
    assert [choose_device(name).description for name in ("auto", "cuda")] == ["ON_CUDA_SPARSE", "ON_GSPLAT"]
    pretend(monkeypatch, mps=True, ON_MPS=SparseCrops)
    assert (choose_device("auto"), choose_device("mps").description) == (ON_CPU, "ON_MPS")


def test_cuda_takes_the_first_device_whose_trial_render_is_right(monkeypatch, caplog):
    pretend(monkeypatch, cuda=True, ON_GSPLAT=DimCrops, ON_CUDA_SPARSE=SparseCrops)
    assert choose_device("cuda").description == "ON_CUDA_SPARSE"
    assert "ON_GSPLAT does not run here (the trial render is wrong)" in caplog.text


def test_only_auto_falls_back_on_the_cpu(monkeypatch):
    pretend(monkeypatch, cuda=True, ON_GSPLAT=DimCrops, ON_CUDA_SPARSE=DimCrops)
    assert choose_device("auto") is ON_CPU
    with pytest.raises(AegisError, match="ON_CUDA_SPARSE does not run here"):
        choose_device("cuda")


def test_a_gpus_fault_is_not_blamed_on_a_model_file():
    with pytest.raises(AegisError, match="GPU has run out of memory"), reporting_gpu_faults(), parsing("a", "a model"):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 MiB.")
    with pytest.raises(AegisError, match="GPU has failed"), reporting_gpu_faults(), parsing("a", "a model"):
        raise RuntimeError("CUDA error: an illegal memory access was encountered")
    with pytest.raises(RuntimeError, match="something else"), reporting_gpu_faults():
        raise RuntimeError("something else")


@pytest.mark.cuda
def test_gsplat_is_chosen_where_it_compiles_and_sparse_matrices_elsewhere(monkeypatch, caplog):
    assert choose_device("cuda") is devices.ON_GSPLAT
    monkeypatch.setattr("gsplat.cuda._backend._C", None)
    assert choose_device("cuda") is devices.ON_CUDA_SPARSE
    assert "CUDA toolkit" in caplog.text


def test_the_cpu_passes_the_trial():
    trial_render(ON_CPU)
    with pytest.raises(RuntimeError, match="wrong"):
        trial_render(replace(ON_CPU, new_renderer=DimCrops))
