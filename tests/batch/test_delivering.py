import csv
import hashlib
import json

import pytest

from aegis.core.error_codes import Code


@pytest.fixture
def client(studio):
    studio.ply = studio.ply.replace(b"element vertex", b"comment Jane Doe\nelement vertex", 1)
    return studio.root / "client"


def key(studio):
    with (studio.out / "delivery-key.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["avatar"]: row["alias"] for row in csv.DictReader(file)}


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def test_only_passes_are_delivered_under_aliases_with_their_certificates(studio, client, capsys):
    studio.add("Jane Doe.ply", "leak.ply")
    assert studio.run("--deliver", client, "--reports", "--json")[0] == 3
    (alias,) = key(studio).values()
    assert [row["alias"] for row in json.loads(capsys.readouterr().out)["avatars"]] == [alias, None]
    assert files(client) == [f"{alias}/{alias}.ply", f"{alias}/certificate.html"]
    avatar, certificate = ((client / name).read_bytes() for name in files(client))
    assert b"Jane" not in avatar + certificate  # also of a mask from a release that kept names
    assert hashlib.sha256(avatar).hexdigest().encode() in certificate
    assert b"sface" in certificate and b"Wide angles" in certificate


def test_a_second_run_keeps_the_aliases_and_takes_back_what_has_no_pass_now(studio, client):
    studio.add("a.ply", "b.ply", "gone.ply")
    studio.run("--deliver", client)
    aliases, earlier_pass = key(studio), (studio.out / "b.ply").read_bytes()
    (studio.avatars / "gone.ply").unlink()
    (studio.control / "leak b.ply").touch()
    studio.run("--deliver", client, "--seed", 1)
    assert (key(studio), [path.name for path in client.iterdir()]) == (aliases, [aliases["a.ply"]])
    assert (studio.out / "b.ply").read_bytes() == earlier_pass
    assert studio.rows()["b.ply"]["output"] == "b.unprotected.ply"
    assert "earlier run" in studio.rows()["b.ply"]["warnings"]

    (studio.control / "leak b.ply").unlink()
    studio.run("--deliver", client, "--seed", 2)
    assert (client / aliases["b.ply"]).is_dir() and not (studio.out / "b.unprotected.ply").exists()


@pytest.mark.parametrize("place", ["out", "avatars", "avatars/client", ".", "used"])
def test_a_folder_that_would_hand_on_anything_else_is_refused(studio, place):
    studio.add("a.ply")
    (studio.root / "used").mkdir()
    (studio.root / "used/Jane Doe.txt").touch()
    assert studio.fail("--deliver", studio.root / place).code == Code.UNMASKED_IN_DELIVERY


@pytest.mark.parametrize("name", ["summary.csv", "summary.html", "delivery-key.csv"])
def test_the_users_own_summary_or_key_is_not_replaced(studio, client, name):
    studio.add("a.ply")
    studio.out.mkdir()
    (studio.out / name).write_text("mine")
    assert studio.fail("--deliver", client).code == Code.WOULD_OVERWRITE
    assert (studio.out / name).read_text() == "mine"


@pytest.mark.parametrize("name", ["leak.unprotected.ply", "reports/leak.ply.html"])
def test_a_mask_or_a_report_does_not_replace_the_users_file(studio, name):
    studio.add("leak.ply")
    (studio.out / "reports").mkdir(parents=True)
    (studio.out / name).write_text("mine")
    studio.run("--reports")
    assert (studio.statuses()["leak.ply"], (studio.out / name).read_text()) == ("bad_input", "mine")
