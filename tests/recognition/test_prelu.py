import pytest
import torch

from aegis.recognition.networks.prelu import frozen_prelu


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
@pytest.mark.parametrize(("shape", "slopes"), [((2, 37, 5, 3), 37), ((2, 4, 3, 3), 1), ((3, 6), 6)])
def test_it_is_torchs_prelu_forward_and_backward(dtype, shape, slopes):
    random = torch.manual_seed(0)
    x, weights = torch.randn(2, *shape, generator=random).to(dtype)
    slopes = torch.randn(slopes, generator=random).to(dtype)
    ours, theirs = (function(x.requires_grad_(), slopes) for function in (frozen_prelu, torch.prelu))
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y, x, weights)[0] for y in (ours, theirs)))
