import json

import pytest

from inkproof.evaluation.datasets import (
    DatasetWriter,
    InvalidDatasetError,
    read_dataset,
    read_labeled_pages,
    split_calibration_writers,
)


@pytest.mark.parametrize(
    ("genuine", "forged"),
    [
        ("bank/ann/genuine/{}.PNG", "bank/ann/forged/{}.jpg"),
        ("007/c-007-{}.bmp", "007/cf-007-{}.bmp"),
        ("full_org/original_7_{}.png", "full_forg/forgeries_7_{}.png"),
        ("Hindi/007/H-S-7-G-{}.tif", "Hindi/007/H-S-7-F-{}.tif"),
    ],
)
def test_read_dataset_parses_layout_in_numeric_order(tmp_path, genuine, forged):
    paths = [tmp_path / name for name in (genuine.format(2), genuine.format(10), forged.format(1))]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        for name in (path.name, "Thumbs.db", "._1.png"):
            path.with_name(name).touch()
    (writer,) = read_dataset(tmp_path)
    assert (writer.genuine, writer.forged) == ((paths[0], paths[1]), (paths[2],))


def test_read_dataset_raises_for_empty_directory(tmp_path):
    with pytest.raises(InvalidDatasetError, match="holds no writers"):
        read_dataset(tmp_path)


def test_split_calibration_writers_is_disjoint():
    writers = [DatasetWriter("bank", str(index), ("1", "2", "3"), ("1",)) for index in range(8)]
    training, held_out = split_calibration_writers(writers)
    assert (len(training), len(held_out), {*training, *held_out}) == (6, 2, set(writers))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"1.png": {"boxes": [[100, 200, 300, 250]]}}, "1.png/boxes/0.*fractions"),
        ({"1.png": {}}, 'needs "boxes"'),
        ({"2.png": {"boxes": []}}, "not in the same directory"),
    ],
)
def test_read_labeled_pages_raises_for_invalid_label(labels, message, tmp_path):
    (tmp_path / "1.png").touch()
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    with pytest.raises(InvalidDatasetError, match=message):
        read_labeled_pages(tmp_path)
