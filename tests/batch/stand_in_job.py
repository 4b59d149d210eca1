"""Takes the place of `python -m aegis.batch`, which needs many seconds for each avatar. The name says how it ends."""

import hashlib
import json
import os
import sys
import time
from pathlib import Path

from aegis.jobs.protocol import REQUEST, Result
from aegis.jobs.serving import serve

CONTROL = Path(sys.argv[1])
TALLY = {"name": "sface", "threshold": 0.363, "judged": 20, "matched": 0, "matched_unjudged": 0, "highest_after": -0.25}
TALLY |= {"held_out": False, "similarity_before": 0.8}
VERIFICATION = {"checked": "20 views", "reference": "its render", "ssim": 0.9, "psnr": 30, "recognizers": [TALLY]}
VERIFICATION |= {"tries": 2, "stand_in": 2, "not_checked": ["wide angles"], "caveats": [], "movement": None}


def run(request, progress):
    name = Path(request.options["avatar"]).name
    job = json.loads((request.folder / REQUEST).read_bytes())
    with (CONTROL / "started").open("a", encoding="utf-8") as log:
        print(json.dumps({"name": name, "parent": os.getppid(), "job": job}), file=log)

    status = "not_protected" if "leak" in name or (CONTROL / f"leak {name}").exists() else "protected"
    written = name if status == "protected" else name.replace(".ply", ".unprotected.ply")
    outputs = [written, f"reports/{name}.html"] if request.options["report"] else [written]
    source = Path(request.options["avatar"])
    header, _, rows = (source.read_bytes() if source.is_file() else b"").partition(b"end_header")
    contents = header + b"comment %s\nend_header" % os.urandom(8).hex().encode() + rows
    for output in outputs:
        path = request.folder / "output" / output
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents)
    while (CONTROL / f"hold {name}").exists():
        time.sleep(0.02)
    if (CONTROL / f"crash {name}").exists():
        sys.exit("Out of luck")

    files = dict.fromkeys(outputs, hashlib.sha256(contents).hexdigest())
    verification = VERIFICATION | {"status": status, "headline": status}
    outcome = {"status": status, "message": status, "verification": verification, "files": files, "output": written}
    return Result(outcome | {"aegis": (CONTROL / "version").read_text()})


serve(run)
