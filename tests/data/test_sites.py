import shutil
from collections import Counter

import numpy as np
import pytest
from data.making import box, save, texture

from mfseg.data import find_dataset, split
from mfseg.data.sites import roots_of
from mfseg.data.splitting.folds import without_site
from mfseg.errors import InputError, MfsegError


def site(root, count, value=255, form="{}"):
    for number in range(count):
        save(root / f"images/{form.format(number)}.png", texture((root.parent.name, root.name, number)))
        save(root / f"masks/{form.format(number)}.png", box() * np.uint8(value))
    return root


def parts_of(splits):
    return {case.name: part for part in ("train", "val", "test") for case in getattr(splits, part)}


def shares_of(splits):
    parts = ("train", "val", "test")
    counts = Counter((splits.sites[case], part) for part in parts for case in getattr(splits, part))
    return {name: [counts[name, part] for part in parts] for name in set(splits.sites.values())}


def table(path, *lines):
    path.write_text("\n".join(lines))
    return path


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    root = tmp_path_factory.mktemp("two")
    return [site(root / "oslo", 20), site(root / "lima", 10, value=1)]


def test_each_folder_is_a_site_with_the_split_that_it_has_alone(two):
    dataset = find_dataset(two)
    splits = split(dataset, None, 2)
    assert (roots_of(dataset), dataset.class_names) == (two, ("lesion",))
    assert all(np.array_equal(dataset.outlines(case).class_map(), box()) for case in dataset.cases)
    assert shares_of(splits) == {"oslo": [14, 2, 4], "lima": [7, 1, 2]}
    alone = {root.name: parts_of(split(find_dataset([root]), None, 2)) for root in two}
    assert parts_of(splits) == {f"{at}/{name}": part for at in alone for name, part in alone[at].items()}
    assert dataset.fingerprint(dataset.cases[:20]) == (first := find_dataset(two[0])).fingerprint(first.cases)


def test_folders_that_overlap_are_refused_and_namesakes_told_apart(tmp_path):
    first, second = (site(tmp_path / town / "data", 5) for town in ("oslo", "lima"))
    (tmp_path / "link").symlink_to(first)
    for other, message in ((first, "twice"), (tmp_path / "link", "twice"), (first / "images", "lies inside")):
        with pytest.raises(InputError, match=message):
            find_dataset([first, other])
    splits = split(find_dataset([first, second]))
    assert set(splits.sites.values()) == {"oslo-data", "lima-data"}
    splits.save(tmp_path / "saved.csv")
    alone = parts_of(split(find_dataset(second), tmp_path / "saved.csv"))
    assert {f"lima-data/{name}": part for name, part in alone.items()}.items() <= parts_of(splits).items()


def test_each_folder_has_its_own_table_and_group_names(two, tmp_path):
    rows = [f"{n},g{n},{('train', 'val', 'test')[n % 3]}" for n in range(20)]
    first = table(tmp_path / "a.csv", "image,group,split", *rows)
    second = table(tmp_path / "b.csv", "image,group,split", *(f"{n},g{n},test" for n in range(10)))
    dataset = find_dataset(two)
    splits = split(dataset, [first, second])
    assert (shares_of(splits), splits.problems) == ({"oslo": [7, 7, 6], "lima": [0, 0, 10]}, [])
    assert len(set(splits.groups.values())) == 30
    assert shares_of(split(dataset, [first, "none"])) == {"oslo": [7, 7, 6], "lima": [7, 1, 2]}
    for tables in (first, [first, second, None]):
        with pytest.raises(MfsegError, match="one --splits for each data folder"):
            split(dataset, tables)


def test_a_saved_table_serves_all_folders_in_any_order_or_one(two, tmp_path):
    drawn = split(find_dataset(two), None, 1)
    drawn.save(tmp_path / "saved.csv")
    again = split(find_dataset(two[::-1]), tmp_path / "saved.csv")
    assert (parts_of(again), again.groups, again.sites) == (parts_of(drawn), drawn.groups, drawn.sites)
    for root in (two[1], shutil.copytree(two[1], tmp_path / "renamed")):
        alone = split(find_dataset(root), tmp_path / "saved.csv")
        assert {f"lima/{name}": part for name, part in parts_of(alone).items()}.items() <= parts_of(drawn).items()
        assert (len(alone.groups), alone.problems, again.problems) == (10, [], [])


def test_a_copy_at_another_site_follows_its_original(two, tmp_path):
    other = site(tmp_path / "pune", 10)
    for number in range(5):
        shutil.copy(two[1] / f"images/{number}.png", other / f"images/{number + 5}.png")
    given = table(tmp_path / "a.csv", "image,split", *(f"{n},{'test' if n < 5 else 'train'}" for n in range(10)))
    splits = split(find_dataset([other, two[1]]), [None, given])
    assert {parts_of(splits)[f"pune/images/{number}.png"] for number in range(5, 10)} == {"test"}
    assert splits.problems == []


@pytest.mark.parametrize(("heading", "is_inside"), [("site", False), ("Hospital", True), ("centre_id", True)])
def test_a_column_gives_the_sites_of_one_folder(tmp_path, heading, is_inside):
    root = site(tmp_path / "data", 30)
    rows = [f"{n},{n % 20},{'A' if n < 20 else 'B'}" for n in range(30)]
    path = table((root if is_inside else tmp_path) / "cases.csv", f"image,patient,{heading}", *rows)
    splits = split(find_dataset(root), None if is_inside else path)
    assert shares_of(splits) == {"A": [14, 2, 4], "B": [7, 1, 2]}
    assert len(set(splits.groups.values())) == 30
    splits.save(tmp_path / "saved.csv")
    again = split(find_dataset(root), tmp_path / "saved.csv")
    assert (again.sites, again.groups, again.problems) == (splits.sites, splits.groups, [])


def test_places_on_the_body_are_no_sites(two, tmp_path):
    rows = [f"{n},{n // 2},{('upper back', 'Scalp')[n % 2]}" for n in range(10)]
    splits = split(find_dataset(two[1]), table(tmp_path / "a.csv", "image,patient,site", *rows))
    assert (set(splits.sites.values()), len(set(splits.groups.values()))) == ({"lima"}, 5)


def test_classes_are_joined_by_name(tmp_path):
    for name, (cyst, tumour) in {"oslo": (1, 2), "lima": (200, 100)}.items():
        for number in range(2):
            mask = np.zeros(box().shape, np.uint8)
            mask[2:12, 2:12], mask[20:40, 20:40] = cyst, tumour
            save(tmp_path / f"{name}/{number}.png", texture((name, number)))
            save(tmp_path / f"{name}/{number}_mask.png", mask)
    roots = [tmp_path / "oslo", tmp_path / "lima"]
    with pytest.raises(InputError, match="cannot be matched"):
        find_dataset(roots)
    dataset = find_dataset(roots, classes="1=cyst,2=tumour,100=tumour,200=cyst")
    maps = [dataset.outlines(case).class_map() for case in dataset.cases]
    assert {(dataset.class_names[one[5, 5] - 1], dataset.class_names[one[30, 30] - 1]) for one in maps} == {
        ("cyst", "tumour")
    }


def test_a_left_out_site_and_its_copies_give_no_training_data(two, tmp_path):
    other = site(tmp_path / "pune", 10)
    shutil.copy(two[1] / "images/0.png", other / "images/0.png")
    given = table(tmp_path / "a.csv", "image,split", *(f"{n},{'test' if n < 4 else 'train'}" for n in range(20)))
    dataset = find_dataset([*two, other])
    splits = without_site(dataset, split(dataset, [given, None, None]), "lima")
    shares = shares_of(splits)
    assert (shares["lima"], shares["oslo"], sum(shares["pune"][:2]), shares["pune"][2]) == (
        [0, 0, 10],
        [14, 2, 0],
        9,
        0,
    )
    assert "pune/images/0.png" not in parts_of(splits)


def test_a_saved_table_may_leave_out_a_whole_folder_but_not_take_it_for_another(two, tmp_path):
    split(find_dataset(two)).save(tmp_path / "saved.csv")
    other = site(tmp_path / "pune", 10)
    splits = split(find_dataset([*two, other]), tmp_path / "saved.csv")
    assert shares_of(splits)["pune"] == [0, 0, 0] and "10 of 10 cases have no row" in str(splits.problems[0])
    with pytest.raises(InputError, match="starts with pune/"):
        split(find_dataset([two[0], other]), tmp_path / "saved.csv")
