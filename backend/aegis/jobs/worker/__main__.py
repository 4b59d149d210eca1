"""`python -m aegis.jobs.worker`, which the add-on keeps alive between its jobs."""

from aegis.core.error_codes import Code
from aegis.core.errors import InputError
from aegis.core.memory import Memory
from aegis.core.types import Progress
from aegis.jobs.protocol import Request, Result
from aegis.jobs.serving import serve
from aegis.jobs.worker import import_jobs, tool_jobs

_memory = Memory(most_bytes=2 << 30)


def run(request: Request, progress: Progress) -> Result:
    if request.kind in import_jobs.JOBS:
        progress("Reading", 0, 1)
        return import_jobs.JOBS[request.kind](request)
    if request.kind in tool_jobs.JOBS:
        return tool_jobs.JOBS[request.kind](request, progress)
    progress("Loading the backend", 0, 1)
    from aegis.jobs.worker import avatar_jobs  # takes seconds, which importing a file does without

    if request.kind not in avatar_jobs.JOBS:
        cause = f"This backend has no job {request.kind!r}."
        raise InputError(Code.WRONG_VERSION, cause, "Install it from the add-on's release.")
    with _memory.for_job(request.kind):
        return avatar_jobs.JOBS[request.kind](request, progress)


if __name__ == "__main__":
    serve(run)
