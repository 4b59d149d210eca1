"""`python -m aegis.batch`: masks one avatar of a batch. isolation.py starts it."""

import gc

from aegis.core.types import Progress
from aegis.jobs.protocol import Request, Result
from aegis.jobs.serving import serve


def run(request: Request, progress: Progress) -> Result:
    from aegis.batch.one_avatar import mask_or_verify_again  # takes seconds to import

    return mask_or_verify_again(request, progress)


if __name__ == "__main__":
    gc.set_threshold(50_000)  # or each avatar's process goes through the libraries' objects again and again
    serve(run)
