"""Audio2Face's 46 older shapes, which are FACS actions, as ARKit's shapes for the same actions."""

from aegis.core.types import Array

# These have a left and a right one in both sets.
_PAIRS = {
    "browlower": "browdown",
    "outerbrowraiser": "browouterup",
    "eyesclose": "eyeblink",
    "eyesupperlidraiser": "eyewide",
    "squint": "eyesquint",
    "cheekraiser": "cheeksquint",
    "nosewrinkler": "nosesneer",
    "dimpler": "mouthdimple",
    "lipcornerpuller": "mouthsmile",
    "lipcornerdepressor": "mouthfrown",
    "lipstretcher": "mouthstretch",
    "upperlipraiser": "mouthupperup",
    "lowerlipdepressor": "mouthlowerdown",
}
# The amounts of ARKit's shapes that make up each action.
FACS_SHAPES: dict[str, dict[str, float]] = {
    **{f"{facs}l": {f"{arkit}left": 1} for facs, arkit in _PAIRS.items()},
    **{f"{facs}r": {f"{arkit}right": 1} for facs, arkit in _PAIRS.items()},
    "innerbrowraiserl": {"browinnerup": 0.5},
    "innerbrowraiserr": {"browinnerup": 0.5},
    "cheekpuffl": {"cheekpuff": 0.5},
    "cheekpuffr": {"cheekpuff": 0.5},
    "jawslideleft": {"jawleft": 1},
    "jawslideright": {"jawright": 1},
    "mouthslideleft": {"mouthleft": 1},
    "mouthslideright": {"mouthright": 1},
    "eyeslookup": {"eyelookupleft": 1, "eyelookupright": 1},
    "eyeslookdown": {"eyelookdownleft": 1, "eyelookdownright": 1},
    "eyeslookleft": {"eyelookoutleft": 1, "eyelookinright": 1},
    "eyeslookright": {"eyelookinleft": 1, "eyelookoutright": 1},
    "jawdrop": {"jawopen": 1},
    "jawdropliptowards": {"jawopen": 0.6, "mouthclose": 0.6},
    "jawthrust": {"jawforward": 1},
    "chinraiser": {"mouthshruglower": 1},
    "lippressor": {"mouthpressleft": 1, "mouthpressright": 1},
    "lipsuck": {"mouthrolllower": 1, "mouthrollupper": 1},
    "pucker": {"mouthpucker": 1},
    "funneler": {"mouthfunnel": 1},
}


def arkit_from_facs(channels: dict[str, Array]) -> dict[str, Array]:  # (T,) by name, twice
    arkit: dict[str, Array] = {}
    for name, values in channels.items():
        for shape, amount in FACS_SHAPES[name].items():
            arkit[shape] = arkit.get(shape, 0) + amount * values
    return arkit
