import pytest

from aegis.core.error_codes import Code
from aegis.recognition.gallery.photo_lists import read_identities, read_pairs
from aegis.recognition.gallery.photos import read_people
from refusals import refused_input


def written(folder, text):
    (folder / "list.txt").write_bytes(text.encode())
    return folder / "list.txt"


def test_a_folder_for_each_person_ignores_what_systems_leave_there(tmp_path):
    for name in ("Zoë/1.JPG", "Zoë/._1.JPG", "Zoë/Thumbs.db", "__MACOSX/2.jpg", "al/b.png", "loose.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert sorted(read_people(tmp_path)) == [("Zoë", tmp_path / "Zoë/1.JPG"), ("al", tmp_path / "al/b.png")]
    with refused_input(Code.EMPTY, match="a folder for each person"):
        read_people(tmp_path / "al")


@pytest.mark.parametrize(
    "text",
    [
        "1.jpg 7\nmy 2.jpg 8\n",
        "\ufeff1.jpg\t7 \r\n\r\nmy 2.jpg   8",
        'image_id,identity\n"1.jpg","7"\nmy 2.jpg,8\n1.jpg,7\n',
        "\nimage;identity\n1.jpg;7;\n;;\nmy 2.jpg;8;\n",
        "1.jpg 7 0\nmy 2.jpg 8 1\n",
        "1.jpg, 7, train\nmy 2.jpg, 8, test\n",
        "7\t1.jpg\n8\tmy 2.jpg\n",
        ",file,split,person\n0,1.jpg,0,7\n1,my 2.jpg,2,8\n",
    ],
)
def test_identity_files_as_people_save_them(tmp_path, text):
    assert read_identities(written(tmp_path, text), tmp_path) == [
        ("7", tmp_path / "1.jpg"),
        ("8", tmp_path / "my 2.jpg"),
    ]


@pytest.mark.parametrize(
    ("line", "person"), [("1.jpg Anna Lee", "Anna Lee"), ('1.jpg,"Lee, Anna",3', "Lee, Anna"), ("1.jpg;a, b", "a, b")]
)
def test_a_persons_name_stays_whole(tmp_path, line, person):
    assert read_identities(written(tmp_path, line), tmp_path)[0].person == person


def test_an_unusual_heading_is_not_dropped_in_silence(tmp_path, caplog):
    assert len(read_identities(written(tmp_path, "Bild;Wer\n1.jpg;7"), tmp_path)) == 1
    assert "Line 1 of" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "10\t300\nAl\t1\t12\nAl\t2\tBo\t3\n",
        "\ufeffname,a,b,\r\nAl,1,12,\r\nAl,2,Bo,3\r\n",
        "1100\nAl 1 12 1\nAl 2 Bo 3 0\n",
        '"Al",1,,12\n"Al",2,"Bo",3.0\n',
    ],
)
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
        (read_identities, "000001 7\n2.jpg 8\n", "Line 1"),
        (read_identities, "1.jpg,,0\n", "Line 1"),
        (read_identities, "1.jpg anna 0\n", "may be of 'anna' or of 'anna 0'"),
        (read_pairs, "Al 1 x\nAl 1 2\n", "Line 1"),
        (read_pairs, "10 300\nAl 1 x\n", "Line 2"),
    ],
)
def test_a_faulty_list_is_named(tmp_path, read, text, message):
    with refused_input(Code.INVALID_LIST, match=message):
        read(written(tmp_path, text), tmp_path)


@pytest.mark.parametrize(("read", "text"), [(read_identities, ""), (read_pairs, "10 300\n")])
def test_a_list_of_nothing_is_refused(tmp_path, read, text):
    with refused_input(Code.EMPTY):
        read(written(tmp_path, text), tmp_path)
