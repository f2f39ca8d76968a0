"""Folders, tables and .npz files, laid out as people really do."""

import zipfile

import numpy as np
import openpyxl
import pytest
import typer
from pictures import write_folder
from PIL import Image
from typer.core import TyperOption

from ondelet import InputError, spool
from ondelet.cli.commands import app
from ondelet.cli.flags import parse_options
from ondelet.data.readers import discover_dataset, discover_images
from ondelet.data.samples import natural_order


def read_samples(data):
    return discover_dataset(data).samples


def read_splits_and_labels(data):
    return sorted((sample.split, sample.label) for sample in read_samples(data))


def test_clutter_is_ignored_and_odd_extensions_are_read(tmp_path):
    first, second, *_ = write_folder(tmp_path, 2)
    expected = read_splits_and_labels(tmp_path)
    for name in (".ipynb_checkpoints/a.png", "__MACOSX/down/b.png", "down/._a.png", "down/Thumbs.db", "down/notes.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("clutter")
    first.rename(first.with_suffix(".JFIF"))
    second.rename(second.with_suffix(".001"))
    (tmp_path / "down" / "loop").symlink_to(tmp_path)
    assert read_splits_and_labels(tmp_path) == expected and len(expected) == 6


def test_splits_are_found_by_name_under_a_wrapper_folder(tmp_path):
    for name in ("Train", "Validation", "test"):
        write_folder(tmp_path / "archive" / name, 1, angles={"a": 0, "b": 1})
    assert read_splits_and_labels(tmp_path) == [(split, label) for split in ("test", "train", "val") for label in "ab"]


def test_classes_may_be_called_train_and_test(tmp_path):
    write_folder(tmp_path, 1, angles={"train": 0, "test": 1, "bus": 2})
    assert read_splits_and_labels(tmp_path) == [("train", "bus"), ("train", "test"), ("train", "train")]


def test_tiny_imagenet_layout(tmp_path):
    write_folder(tmp_path / "train", 1, angles={"n1/images": 0, "n2/images": 1})
    for split in ("val", "test"):
        write_folder(tmp_path / split, 2, angles={"images": 0})
    (tmp_path / "val" / "val_annotations.txt").write_text("0.png\tn2\t0\t0\n1.png\tn1\t0\t0\n")
    assert [(s.split, s.label) for s in read_samples(tmp_path)] == [
        ("train", "n1"),
        ("train", "n2"),
        ("val", "n2"),
        ("val", "n1"),
    ]


def test_natural_order():
    assert natural_order(["10", "b", "2", "A10", "a9", "1", "é"]) == ["1", "2", "10", "a9", "A10", "b", "é"]


ROWS = [
    ["path", "label", "group"],
    ["down/1.png", "007", "p1"],
    ["across/0.png", "NA", ""],
    ["slanted/2.png", "None, é", "p1"],
]


@pytest.mark.parametrize(
    "text",
    [
        'path,label,group\ndown/1.png,007,p1\nacross/0.png,NA,\nslanted/2.png,"None, é",p1\n',
        "\ufeffPath;LABEL;Group\r\ndown\\1.png;007;p1\r\n;;\r\n\r\nacross\\0.png;NA\r\nslanted\\2.png;None, é;p1",
        "Batch 7, March\n\nPatient ID\tFile Name\tClass\n"
        "p1\tdown/1.png \t007\n\tacross/0.png\tNA\np1\tslanted/2.png\tNone, é\n",
        None,
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    write_folder(tmp_path, 1)
    table = tmp_path / ("labels.csv" if text else "labels.xlsx")
    if text:
        table.write_bytes(text.encode())
    else:
        book = openpyxl.Workbook()
        for row in [["A title"], [], *ROWS]:
            book.active.append(row)
        book.save(table)
    assert [(s.item, s.label, s.group) for s in read_samples(table)] == [
        (tmp_path / path, *rest) for path, *rest in ROWS[1:]
    ]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"b.png,cat\n", "no header"),
        (b'path,label\na.png,"cat\na.png,dog\n', "line 2 opens a quote"),
        (b"path,size,kind\na.png,big,cat\n", "'size', 'kind'. Pass --label-column"),
        (b"path,cat,dog\na.png,1,1\n" + b"a.png,1,0\n" * 9, "row 2 has the classes cat, dog"),
        (b"path,label,case_id,slide_id\n" + b"a.png,x,1,1\na.png,x,2,2\n" * 2, "--group-column"),
        (b"path,label\na.png,\n", "row 2 has no label"),
        (b"path,label\na.png,1\na.png,1.000\n", "row 3 has the label '1.000' and row 2 has '1'"),
        (b"path,cat,dog\na.png,n/a,1\n" + b"a.png,1,0\n" * 9, "row 2 has 'n/a' in a one-hot column"),
        (b"path,label\na.png,big,cat\n", "row 2 has more cells"),
        (b"path,label,split\na.png,cat,exam\n", "'exam'"),
        (b"path,label,split,group\na.png,cat,train,p\na.png,cat,test,p\n", "row 3: group 'p'"),
        ("path,label\na.png,é\n".encode("cp1252"), "UTF-8"),
    ],
)
def test_ambiguous_tables_name_the_cause(tmp_path, content, words):
    (tmp_path / "a.png").touch()
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(InputError, match=words):
        read_samples(tmp_path / "t.csv")


@pytest.mark.parametrize("mapped", [False, True])
def test_npz_namings_and_layouts(tmp_path, monkeypatch, mapped):
    monkeypatch.setattr(spool, "MEMORY_BYTES", 100 if mapped else 2**20)
    x, y = np.random.default_rng(0).integers(0, 255, (4, 8, 9, 3), np.uint8), np.array([0, 1, 1, 0])
    np.savez(tmp_path / "keras.npz", x_train=x, y_train=np.eye(2)[y], x_test=x[:1], y_test=y[:1])
    np.savez_compressed(
        tmp_path / "med.npz",
        train_images=x.transpose(0, 3, 1, 2),
        train_labels=y[:, None],
        test_images=x[:1],
        test_labels=y[:1],
    )
    for name in ("keras.npz", "med.npz"):
        samples = read_samples(tmp_path / name)
        assert [(s.split, s.label) for s in samples] == [*(("train", str(label)) for label in y), ("test", "0")]
        assert np.array_equal([s.item for s in samples[:4]], x)


def test_bad_npz_files_are_refused_unread(tmp_path):
    np.savez(tmp_path / "pickle.npz", x=np.zeros((2, 8, 8)), y=np.array([{}, {}]))
    np.savez(tmp_path / "other.npz", pictures=np.zeros((2, 8, 8)))
    np.savez(tmp_path / "short.npz", x=np.zeros((2, 8, 8)), y=[0])
    (tmp_path / "text.npz").write_text("hello")
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        for name in ("x.npy", "y.npy"):
            with archive.open(name, "w") as file:
                np.lib.format.write_array_header_1_0(
                    file, {"descr": "|u1", "fortran_order": False, "shape": (10**6,) * 3}
                )
    for name, words in {
        "pickle": "run code",
        "other": "pictures",
        "short": "1 labels",
        "text": "zip",
        "huge": "limit",
    }.items():
        with pytest.raises(InputError, match=words):
            read_samples(tmp_path / f"{name}.npz")


@pytest.mark.parametrize("slip", ["Cold shut", "cold shut.", "cold  shut", "cold\xa0shut", "\uff43old shut"])
@pytest.mark.parametrize("role", ["label", "group"])
def test_a_slip_of_typing_does_not_make_another_class_or_group(tmp_path, role, slip):
    rows = [f"{name},x" if role == "label" else f"x,{name}" for name in ("cold shut", "dent", slip)]
    (table := tmp_path / "a.csv").write_text("path,label,group\n" + "".join(f"a.png,{r}\n" for r in rows), "utf-8")
    with pytest.raises(InputError, match=f"row 4 has the {role} .* and row 2 has 'cold shut'"):
        read_samples(table)


def test_letters_and_genotypes_differ_by_case(tmp_path):
    (tmp_path / "a.png").touch()
    names = ["a", "A", "Aa", "aa", "AA"]
    (table := tmp_path / "a.csv").write_text("path,label\n" + "".join(f"a.png,{name}\n" for name in names))
    assert [sample.label for sample in read_samples(table)] == names


def test_a_pillow_image_has_its_channels_last_however_few_its_rows():
    samples = discover_images([Image.new("RGB", (5, 1), "red"), Image.new("L", (2, 3))]).samples
    assert [sample.pixels().shape for sample in samples] == [(1, 5, 3), (3, 2, 1)]


@pytest.mark.parametrize(
    ("shape", "channel_count", "expected"),
    [((9, 8), 1, 1), ((9, 8, 4), 3, 1), ((9, 8, 6), 6, 1), ((3, 9, 8), 1, 3), ((5, 9, 8), 3, 5), ((2, 3, 9, 8), 3, 2)],
)
def test_an_array_is_one_image_or_a_stack(shape, channel_count, expected):
    samples = discover_images(np.zeros(shape), channel_count=channel_count).samples
    assert [sample.item.shape[:2] for sample in samples] == [(9, 8)] * expected


@pytest.mark.parametrize(("first_axis", "channel_count"), [(3, 3), (4, 3), (6, 6)])
def test_a_stack_that_could_be_one_image_is_refused(first_axis, channel_count):
    image = np.zeros((first_axis, 20, 20))
    with pytest.raises(InputError, match=r"Pass \[images\] for one image"):
        discover_images(image, channel_count=channel_count)
    assert discover_images([image], channel_count=channel_count).samples[0].item.shape == (20, 20, first_axis)


def test_every_command_refuses_a_repeated_single_valued_flag():
    group = typer.main.get_command(app)
    for name, command in group.commands.items():
        for option in command.params:
            if isinstance(option, TyperOption) and not option.multiple and not option.is_flag:
                with pytest.raises(InputError, match=f"{option.opts[0]} is given 2 times"):
                    group.main([name, option.opts[0], "1", option.opts[-1], "2"])
    with pytest.raises(InputError, match="--option width is given twice"):
        parse_options(["width=1", "width=2"])
