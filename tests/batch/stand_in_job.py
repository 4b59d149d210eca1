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
VERIFICATION = {"checked": "20 views", "reference": "its render", "ssim": 0.9, "psnr": 30, "recognizers": [TALLY]}
VERIFICATION |= {"tries": 2, "stand_in": 2}


def run(request, progress):
    name = Path(request.options["avatar"]).name
    job = json.loads((request.folder / REQUEST).read_bytes())
    with (CONTROL / "started").open("a", encoding="utf-8") as log:
        print(json.dumps({"name": name, "parent": os.getppid(), "job": job}), file=log)

    outputs = [name, f"reports/{name}.html"] if request.options["report"] else [name]
    contents = b"masked " + os.urandom(8)
    for output in outputs:
        path = request.folder / "output" / output
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents)
    while (CONTROL / f"hold {name}").exists():
        time.sleep(0.02)
    if (CONTROL / f"crash {name}").exists():
        sys.exit("Out of luck")

    status = "not_protected" if "leak" in name else "protected"
    files = dict.fromkeys(outputs, hashlib.sha256(contents).hexdigest())
    outcome = {"status": status, "message": status, "verification": VERIFICATION, "files": files}
    return Result(outcome | {"aegis": (CONTROL / "version").read_text()})


serve(run)
