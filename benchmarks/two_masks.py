"""Whether masks of one avatar can be combined into its original, by going along the line through two of them.

python -m benchmarks.two_masks ORIGINAL MASKED MASKED...
"""

import argparse
from itertools import combinations
from pathlib import Path

from aegis.core.settings import CheckSettings
from aegis.pipeline import avatar_io
from aegis.pipeline.scene.finishing import share_left
from aegis.pipeline.session import AvatarSession
from aegis.recognition.ensemble import Portrait
from aegis.recognition.thresholds import matching
from aegis.render.raster import render_image
from aegis.views.references import frontal_render

_PLACES = (0, 1, -8, -4, -2, -1, -0.5, 0.5, 1.5, 2, 3, 5, 9)  # the first mask is at 0, and the second at 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("original", type=Path)
    parser.add_argument("masks", type=Path, nargs="+", help="of colours alone")
    options, settings = parser.parse_args(), CheckSettings().with_environment()
    session = AvatarSession(avatar_io.load(options.original, settings)[1], settings)
    original, recognizers = session.subject.avatar.gaussians, session.models.recognizers
    camera = session.subject.head.camera()
    frontal = frontal_render(session.subject, session.models.detector)
    owner = recognizers.embed([frontal])
    masks = {path.name: avatar_io.load(path, settings)[1].gaussians.dc for path in options.masks}
    print(
        "| Masks | Share of the fainter that is left | Recognizers that match from the front: either mask | the line |"
    )
    for (first_name, first), (second_name, second) in combinations(masks.items(), 2):
        pictures = [render_image(original.with_dc(first + place * (second - first)), camera) for place in _PLACES]
        embeddings = recognizers.embed([Portrait(picture, frontal.face) for picture in pictures])
        matches = [
            len(
                matching(
                    {name: rows[row] @ owner[name][0] for name, rows in embeddings.items()}, recognizers.thresholds
                )
            )
            for row in range(len(_PLACES))
        ]
        left = share_left(original.dc, first, second, original.opacities)
        print(f"| {first_name}, {second_name} | {left:.2f} | {max(matches[:2])} | {max(matches)} |", flush=True)


if __name__ == "__main__":
    main()
