"""How many views each part of a job takes. Users always get these numbers; tests pass smaller ones to save time."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sizes:
    pool_views: int = 48  # that the default method's identity loss draws from
    visibility_views: int = 14  # of those, for its visibility loss
    pgd_views: int = 60  # that the paper's method draws from
    fidelity_views: int = 8  # on which a finished change is held to its preset's PSNR
    check_views: int = 100  # the most that the standard check takes to reach its minimum of judged views
    search_trials: int = 480  # the most that the search for the worst view tries
    sequence_views: int = 60  # the fewest over all files of an exported sequence
    sheet_rows: int = 5  # poses on a contact sheet
    sheet_yaws: int = 5  # angles from side to side in each of its rows
    turntable_seconds: float = 6.0


FULL_SIZES = Sizes()
