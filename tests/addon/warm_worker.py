"""Runs workers in forks of a process that has imported the backend, since its imports take longer than a short job.

`warm_worker.py serve SOCKET` starts that process. `warm_worker.py SOCKET real ...` takes the place of the worker, and
`warm_worker.py SOCKET scripted ...` that of scripted_worker.py. STANDARD_VIEWS in a worker's environment shortens the
standard check, its search and the check of fidelity.
"""

import json
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path


def serve(listener):
    from dataclasses import replace
    from importlib import import_module

    sys.path.append(str(Path(__file__).parents[1]))
    import_module("network_cache").install()

    import scripted_worker

    from aegis.core.sizes import Sizes
    from aegis.jobs import serving
    from aegis.jobs.worker.__main__ import run

    def run_real(request, progress):
        if views := int(os.environ.get("STANDARD_VIEWS", 0)):
            sizes = Sizes(check_views=views, search_trials=views, fidelity_views=views, sequence_views=views)
            sizes = replace(sizes, sheet_rows=2, sheet_yaws=1, turntable_seconds=0.15)
            request = replace(request, sizes=sizes)
        return run(request, progress)

    for name in ("jobs.worker.avatar_jobs", "masking.methods", "formats.lam.lam_rig"):
        import_module(f"aegis.{name}")
    import_module("scipy.stats")
    import_module("torch.fx.experimental.symbolic_shapes")  # which the first backward pass would
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # no zombies
    while True:
        with listener.accept()[0] as connection:
            message, streams, *_ = socket.recv_fds(connection, 1 << 20, 3)
            if os.fork() == 0:
                kind, environment = json.loads(message)
                os.environ.clear()
                os.environ.update(environment)
                for number, stream in enumerate(streams):
                    os.dup2(stream, number)
                threading.Thread(target=end_with_stand_in, args=(connection.dup(),), daemon=True).start()
                try:
                    serving.serve(run_real if kind == "real" else scripted_worker.run)
                except BaseException:
                    sys.excepthook(*sys.exc_info())
                    os._exit(1)
            for stream in streams:
                os.close(stream)


def end_with_stand_in(connection):
    with suppress(OSError):
        connection.recv(1)
    os._exit(1)


with socket.socket(socket.AF_UNIX) as channel:
    if sys.argv[1] == "serve":
        channel.bind(sys.argv[2])
        channel.listen()
        print(flush=True)
        serve(channel)
    channel.connect(sys.argv[1])
    socket.send_fds(channel, [json.dumps([sys.argv[2], dict(os.environ)]).encode()], [0, 1, 2])
    channel.recv(1)  # until the fork has ended
    sys.exit(1)
