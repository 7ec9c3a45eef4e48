import operator
import random

import pytest

from certify import InputError
from certify.data.dataset import Dataset, Label, Sample
from certify.data.scope import ObjectTable, restrict
from certify.data.selectors import Selector, parse_scope


def street():
    def sample(name, labels, **attributes):
        return Sample(name, name, 400, 200, labels, attributes=attributes, clip=name[0])

    samples = [
        sample(
            "a1",
            [
                Label("Pedestrian", (0, 28.2, 10, 128.2), id=1, attributes={"visibility": 0.5}),
                Label("Car", (0, 0, 9, 9), "region"),
                Label("Car", (0, 0, 40, 20), id=2, attributes={"visibility": 1, "parked": True}),
            ],
            timeofday="night",
            speed=9,
        ),
        sample("a2", [Label("Car", (0, 0, 100, 99), id=3)], timeofday="dawn/dusk", speed=10),
        sample("b1", [Label("Car", (0, 0, 5, 5), id=4, attributes={"parked": False})]),
        sample("b2", [], timeofday="day, sunny"),
    ]
    return Dataset("test", "street", None, ["Pedestrian", "Car", "Tram"], samples, [])


def chosen(*texts):
    return (ObjectTable.of(street()).select(parse_scope(texts)).nonzero()[0] + 1).tolist()


@pytest.mark.parametrize(
    ("texts", "ids"),
    [
        (["class=person"], [1]),
        (["class != car,tram"], [1]),
        (["height>=100px"], [1]),
        (["height<50%"], [2, 3, 4]),
        (["width=10%"], [2]),
        (["area>=1%", "area<=800px"], [2]),
        (["Time of day=Night, dawn/dusk"], [1, 2, 3]),
        (["timeofday!=night"], [3]),
        (["timeofday=(none)"], [4]),
        (["timeofday!=(none)"], [1, 2, 3]),
        (["timeofday=day, sunny"], []),
        (["speed<10"], [1, 2]),
        (["speed=10.0,11"], [3]),
        (["speed=-9"], []),
        (["visibility>=.5", "class=car"], [2]),
        (["parked=yes"], [2]),
        (["parked=0"], [4]),
        (["clip=b"], [4]),
    ],
)
def test_selectors(texts, ids):
    assert chosen(*texts) == ids


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("height", "not a selector"),
        ("height=>100px", "not a selector"),
        ("class=car,", "a value is empty"),
        ("class>car", "with = or !="),
        ("height>=2m", "in px .* or in %"),
        ("height>=0.1", "in px .* or in %"),
        ("visibility>=0,5", "decimals with a point"),
        ("visibility>=half", "needs a plain number"),
        ("visibility>=50%", "cannot be compared with 50%. Its values are '0.5', '1'"),
        ("visibility=50%", "no value '50%'"),
        ("timeofday>1", "cannot be compared"),
        ("visability>=0.5", "no attribute 'visability'.*'timeofday', 'visibility'"),
        ("timeofday!=nigth", "no value 'nigth'.*'dawn/dusk', 'day, sunny', 'night'"),
        ("class=persn", "no value 'persn'.*'Car', 'Pedestrian', 'Tram'"),
    ],
)
def test_mistakes_are_explained(text, message):
    with pytest.raises(InputError, match=message):
        chosen(text)


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        (" Height ≥ 100.0 PX", "height>=100px"),
        ("area>1024", "area>1024px"),
        ("scene == city street , tunnel", "scene=city street,tunnel"),
        ("visibility>.50", "visibility>0.5"),
    ],
)
def test_canonical_text(text, canonical):
    assert str(Selector.parse(text)) == canonical
    assert Selector.parse(canonical) == Selector.parse(text)


def test_objects_out_of_scope_become_ignored():
    kept = restrict(street(), parse_scope(["class=car", "width>=40px"]))
    kinds = [label.kind for sample in kept.samples for label in sample.labels]
    assert kinds == ["difficult", "region", "object", "object", "difficult"]
    with pytest.raises(InputError, match=r"no object is in scope.*0 of 4 .*from 5px to 100px"):
        restrict(street(), parse_scope("height>500px"))


def test_images_and_missing_attributes():
    table, scope = ObjectTable.of(street()), parse_scope(["timeofday!=night", "visibility>0"])
    assert table.select_images(scope).tolist() == [False, True, False, True]
    assert table.lacking(scope) == {"timeofday": 1, "visibility": 2}


@pytest.mark.parametrize(
    ("key", "groups"),
    [
        ("speed", {"9": [0, 1], "10": [2], "(none)": [3]}),
        ("parked", {"false": [3], "true": [1], "(none)": [0, 2]}),
        ("height", {"<16px": [3], "16px to <32px": [1], "64px to <128px": [0, 2]}),
    ],
)
def test_groups(key, groups):
    found = ObjectTable.of(street()).groups(key)
    assert [(name, rows.tolist()) for name, rows in found.items()] == list(groups.items())


def test_tracks_with_like_names_stay_apart():
    labels = [Label("a", (0, 0, 1, 1), attributes={"track": name}) for name in ("c1/11", "c11/1")]
    table = ObjectTable(labels, [Sample("x", "x", 9, 9, labels)], [0, 0])
    assert list(table.groups("track")) == ["c1/11", "c11/1"]
    assert table.select(parse_scope("track=C1/11")).tolist() == [True, False]


def test_a_class_is_selected_in_all_its_spellings():
    labels = [Label(name, (0, 0, 1, 1)) for name in ("person", "Person", "car")]
    table = ObjectTable(labels, [Sample("x", "x", 9, 9, labels)], [0, 0, 0])
    assert table.select(parse_scope("class=person")).tolist() == [True, True, False]


def test_numbers_against_a_plain_loop():
    draw = random.Random(0)
    values = [draw.choice([None, 0.5, draw.randrange(101) / 100]) for _ in range(300)]
    labels = [Label("a", (0, 0, 1, 1), attributes={} if v is None else {"v": v}) for v in values]
    table = ObjectTable(labels, [Sample("x", "x", 9, 9, labels)], [0] * len(labels))
    for sign, name in zip(
        ["<", "<=", ">", ">=", "=", "!="], ["lt", "le", "gt", "ge", "eq", "ne"], strict=True
    ):
        expected = [v is not None and getattr(operator, name)(v, 0.5) for v in values]
        assert table.select(parse_scope(f"v{sign}0.5")).tolist() == expected
    groups = table.groups("v")
    assert list(groups) == ["<0.25", "0.25 to <0.5", "0.5 to <0.75", ">=0.75", "(none)"]
    assert groups["0.5 to <0.75"].tolist() == [
        row for row, v in enumerate(values) if v is not None and 0.5 <= v < 0.75
    ]
