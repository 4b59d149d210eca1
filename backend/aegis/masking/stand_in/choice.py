"""Which stand-ins an avatar can take."""

from collections.abc import Sequence

from aegis.avatar.mask import Mask
from aegis.masking.inputs import MaskInputs


def takes_stand_in(inputs: MaskInputs) -> bool:
    if inputs.landmarker is None or inputs.settings.preset == "subtle":
        return False
    return inputs.landmarker.find(inputs.frontal.image, inputs.frontal.face) is not None


def stand_in_masks(inputs: MaskInputs, numbers: Sequence[int]) -> list[Mask]:
    """The colours of these stand-ins, without the optimiser."""
    return [inputs.mask_of(inputs.allowed[:, None] * (inputs.first_change + 0.01 * number)) for number in numbers]
