"""Command lines that 0.3.0 documents. They ran on it in a copy of the folder `0.2.0`, with these exit statuses."""

from released import json_keys

STUDY = "study optimisers head.spz -o study --gallery people --steps 1 --views 2"
BATCH = "batch avatars -o batch --method momentum --epsilon 0.3 --steps 15"
VERIFY = "verify batch/head.spz --original head.spz --seed 3"

# Each with its exit status, and the keys of its JSON that the docs name.
COMMANDS = {
    "mask": ("mask head.spz -o out.spz --method pgd --steps 1 --report report.html", 3, json_keys.VERDICT),
    "mask --reshape": ("mask head.spz -o out.spz --steps 4 --epsilon 0.05 --reshape 2", 3, json_keys.RESHAPED),
    "verify frames": ("verify people/anna --reference people/anna/1.jpg", 3, json_keys.VERDICT),
    "batch": (BATCH, 0, json_keys.BATCH),
    "convert": ("convert head.spz -o out.ply", 0, set()),
    "render": ("render head.spz -o out.png --size 32", 0, set()),
    "info": ("info head.spz", 0, set()),
    "sample": ("sample -o sample.ply", 0, set()),
    "models": ("models list", 0, set()),
    "doctor": ("doctor", 0, set()),
    "compare": ("compare people/anna/1.jpg people/anna/2.jpg", 0, set()),
    "calibrate": ("calibrate people --no-save", 0, set()),
    "calibrate --forget": ("calibrate --forget", 0, set()),
    "evaluate": ("evaluate batch/head.spz --original head.spz --gallery people --views 2", 0, set()),
    "study": (STUDY, 0, set()),
}
