"""Runs the real worker in forks of a process that has imported it, since its imports take longer than a short job.

`warm_worker.py serve SOCKET` starts that process. `warm_worker.py SOCKET ... JOB_DIR` takes the place of the worker.
STANDARD_VIEWS in the job's environment shortens the standard check, its search and the check of fidelity.
"""

import json
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path


def serve(listener):
    from importlib import import_module

    sys.path.append(str(Path(__file__).parents[1]))
    import_module("network_cache").install()

    from aegis.jobs import protocol
    from aegis.jobs.worker import export_job
    from aegis.jobs.worker.__main__ import run
    from aegis.masking.perceptual import fidelity_limit
    from aegis.verification import view_search, view_sets

    for name in ("aegis.jobs.worker.avatar_jobs", "aegis.masking.methods", "aegis.formats.lam.lam_rig", "scipy.stats"):
        import_module(name)
    import_module("torch.fx.experimental.symbolic_shapes")  # which the first backward pass would
    while True:
        with listener.accept()[0] as connection:
            message, (output, log), *_ = socket.recv_fds(connection, 1 << 20, 2)
            if (child := os.fork()) == 0:
                sys.argv[1:], environment = json.loads(message)
                os.environ.clear()
                os.environ.update(environment)
                os.dup2(output, 1)
                os.dup2(log, 2)
                if views := int(os.environ.get("STANDARD_VIEWS", 0)):
                    view_sets.MAX_VIEWS, view_search._TRIALS_BY_GAP = views, ((view_search.NEAR, views),)
                    fidelity_limit._VIEWS = export_job._LEAST_VIEWS = views
                protocol.serve(run)
            os.close(output)
            os.close(log)
            with suppress(BrokenPipeError):  # the job was cancelled
                connection.send(bytes([os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) % 256]))


with socket.socket(socket.AF_UNIX) as channel:
    if sys.argv[1] == "serve":
        channel.bind(sys.argv[2])
        channel.listen()
        print(flush=True)
        serve(channel)
    channel.connect(sys.argv[1])
    socket.send_fds(channel, [json.dumps([sys.argv[-1:], dict(os.environ)]).encode()], [1, 2])
    sys.exit(channel.recv(1)[0])
