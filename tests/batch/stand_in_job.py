"""Takes the place of `python -m aegis.batch`, which needs many seconds for each avatar. The name says how it ends."""

import hashlib
import json
import os
import sys
import time
from pathlib import Path

control, attempt = map(Path, sys.argv[1:])
job_file, folder = attempt / "job.json", attempt / "output"
job = json.loads(job_file.read_bytes())
avatar = Path(job["options"]["avatar"])
with (control / "started").open("a", encoding="utf-8") as log:
    print(json.dumps({"name": avatar.name, "parent": job["parent"], "job": job}), file=log)

names = [avatar.name, *([f"reports/{avatar.name}.html"] if job["options"]["report"] else [])]
contents = b"masked " + os.urandom(8)
for name in names:
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(contents)
while (control / f"hold {avatar.name}").exists() and job_file.exists():
    time.sleep(0.02)
if (control / f"crash {avatar.name}").exists():
    sys.exit("Out of luck")

status = "not_protected" if "leak" in avatar.name else "protected"
tally = {"name": "sface", "threshold": 0.363, "judged": 20, "matched": 0, "matched_unjudged": 0, "highest_after": -0.25}
found = {"checked": "20 views", "reference": "its render", "ssim": 0.9, "psnr": 30, "recognizers": [tally]}
files = dict.fromkeys(names, hashlib.sha256(contents).hexdigest())
outcome = {"status": status, "message": status, "verification": found, "files": files}
(attempt / "result.json").write_text(json.dumps(outcome | {"aegis": (control / "version").read_text()}))
