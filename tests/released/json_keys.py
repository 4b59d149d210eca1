"""The JSON keys that report.md, verdict.md and batches.md of 0.3.0 name, in the form of `surface.key_paths`."""

_CRITERIA = (
    "no_match",
    "no_match_when_degraded",
    "no_match_of_the_mean",
    "no_face_lost",
    "nothing_unmasked_delivered",
    "other_avatars_hidden",
    "original_is_unmasked",
    "has_unmasked_pictures",
    "has_a_threshold",
    "thresholds_not_loosened",
    "far_from_owner_without_threshold",
    "everything_delivered_was_read",
    "other_avatars_checked",
    "enough_views_judged",
    "a_view_judged",
    "owner_is_shown",
    "strangers_can_be_told",
)
_VIEW = ("label", "frame", "camera", "leaks", "outcome")


def _within(parent, keys):
    return {f"{parent}.{key}" for key in keys}


# A batch leaves out the single views.
_VERDICT_WITHOUT_VIEWS = {
    *("version", "status", "protected", "verdict", "warnings", "not_checked"),
    *("scope", "checked", "reference", "roles"),
    *("views", "views_unjudged", "views_searched", "faces_lost"),
    *("robustness", "extras", "other_avatars"),
    *("ssim", "psnr", "chroma_shift", "foreign_colours", "movement"),
    *_within("criteria", _CRITERIA),
    *_within("recognizers[]", ("threshold", "leaks", "rank")),
    *_within("worst_view", _VIEW),
}

VERDICT = _VERDICT_WITHOUT_VIEWS | _within("view_results[]", _VIEW)
RESHAPED = VERDICT | _within("movement", ("mean_mm", "max_mm"))
REPORT = VERDICT | {"settings", "models", "aegis", "title"}
BATCH = {"protected", "counts", "left_out"} | _within("avatars[].verification", _VERDICT_WITHOUT_VIEWS)
