"""Command lines that ran on 0.2.0 in a copy of the folder `0.2.0`, whose keys.json has the JSON keys that each gave."""

STUDY = "study optimisers head.spz -o study --gallery people --steps 1 --views 2"
BATCH = "batch avatars -o batch --method momentum --epsilon 0.3 --steps 15"
VERIFY = "verify batch/head.spz --original head.spz --seed 3"

# Each with its exit status.
COMMANDS = {
    "mask": ("mask head.spz -o out.spz --method pgd --steps 1 --report report.html", 3),
    "verify": (VERIFY, 0),
    "verify frames": ("verify people/anna --reference people/anna/1.jpg", 3),
    "batch": (BATCH, 0),
    "convert": ("convert head.spz -o out.ply", 0),
    "render": ("render head.spz -o out.png --size 32", 0),
    "info": ("info head.spz", 0),
    "sample": ("sample -o sample.ply", 0),
    "models": ("models list", 0),
    "doctor": ("doctor", 0),
    "compare": ("compare people/anna/1.jpg people/anna/2.jpg", 0),
    "calibrate": ("calibrate people --no-save", 0),
    "calibrate --forget": ("calibrate --forget", 0),
    "evaluate": ("evaluate batch/head.spz --original head.spz --gallery people --views 2", 0),
    "study": (STUDY, 0),
}
