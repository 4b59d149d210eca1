import pytest

from aegis.errors import InputError
from aegis.recognition.photos import read_identities, read_pairs, read_people


def written(folder, text):
    (folder / "list.txt").write_bytes(text.encode())
    return folder / "list.txt"


def test_a_folder_for_each_person_ignores_what_systems_leave_there(tmp_path):
    for name in ("Zoë/1.JPG", "Zoë/._1.JPG", "Zoë/Thumbs.db", "__MACOSX/2.jpg", "al/b.png", "loose.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert sorted(read_people(tmp_path)) == [("Zoë", tmp_path / "Zoë/1.JPG"), ("al", tmp_path / "al/b.png")]
    with pytest.raises(InputError, match="a folder for each person"):
        read_people(tmp_path / "al")


@pytest.mark.parametrize(
    "text",
    [
        "1.jpg 7\nmy 2.jpg 8\n",
        "\ufeff1.jpg\t7 \r\n\r\nmy 2.jpg   8",
        'image_id,identity\n"1.jpg","7"\nmy 2.jpg,8\n1.jpg,7\n',
        "\nimage;identity\n1.jpg;7;\n;;\nmy 2.jpg;8;\n",
    ],
)
def test_identity_files_as_people_save_them(tmp_path, text):
    assert read_identities(written(tmp_path, text), tmp_path) == [
        ("7", tmp_path / "1.jpg"),
        ("8", tmp_path / "my 2.jpg"),
    ]


@pytest.mark.parametrize("text", ["10\t300\nAl\t1\t12\nAl\t2\tBo\t3\n", "\ufeffname,a,b,\r\nAl,1,12,\r\nAl,2,Bo,3\r\n"])
def test_pairs_files_as_people_save_them(tmp_path, text):
    names = [
        [photo.path.relative_to(tmp_path).as_posix() for photo in pair]
        for pair in read_pairs(written(tmp_path, text), tmp_path)
    ]
    assert names == [["Al/Al_0001.jpg", "Al/Al_0012.jpg"], ["Al/Al_0002.jpg", "Bo/Bo_0003.jpg"]]


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_identities, "1.jpg 7\n2.jpg\n", "Line 2"),
        (read_identities, "1.jpg 7\n1.jpg 8\n", "a second person"),
        (read_identities, "", "no pictures"),
        (read_pairs, "10 300\nAl 1 x\n", "Line 2"),
        (read_pairs, "10 300\n", "no pairs"),
    ],
)
def test_a_faulty_list_is_named(tmp_path, read, text, message):
    with pytest.raises(InputError, match=message):
        read(written(tmp_path, text), tmp_path)
