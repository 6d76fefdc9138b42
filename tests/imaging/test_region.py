from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inkproof.imaging.region import Region

EDGES = st.lists(st.floats(0, 1), min_size=2, max_size=2, unique=True).map(sorted)


def test_parse_accepts_four_fractions():
    assert Region.parse("0, .25,0.5 ,1") == Region(0, 0.25, 0.5, 1)


@pytest.mark.parametrize(
    "text", ["", "0,0,1", "0,0,1,1,1", "a,b,c,d", "10,20,300,90", "0.5,0,0.5,1", "nan,0,1,1", "0,0,0,1,1"]
)
def test_parse_raises_with_expected_format(text):
    with pytest.raises(ValueError, match="left,top,right,bottom"):
        Region.parse(text)


@settings(derandomize=True, deadline=None)
@given(EDGES, EDGES, st.integers(1, 5000), st.integers(1, 5000))
def test_to_pixel_box_is_nonempty_and_inside_image(x_edges, y_edges, width, height):
    left, top, right, bottom = Region(x_edges[0], y_edges[0], x_edges[1], y_edges[1]).to_pixel_box(width, height)
    assert 0 <= left < right <= width and 0 <= top < bottom <= height


def test_to_parent_frame_known_values():
    assert Region(0.5, 0.25, 1, 0.75).to_parent_frame(Region(0.5, 0, 1, 0.5)) == Region(0.75, 0.25, 1, 0.5)
    assert Region(0.3, 0.1, 0.9, 1).to_parent_frame(Region()) == Region(0.3, 0.1, 0.9, 1)


@pytest.mark.parametrize(
    "text",
    [
        "0,5;0,6;1;0,85",
        "0,5 0,6 1,0 0,85",
        "0,5, 0,6, 1, 0,85",
        "0,5,0,6,1,0,85",
        "[0.5, 0.6, 1.0, 0.85]",
        ".5|.6|1|.85",
    ],
)
def test_parse_accepts_decimal_commas_and_other_separators(text):
    assert Region.parse(text) == Region(0.5, 0.6, 1, 0.85)


@settings(derandomize=True, deadline=None)
@given(*[st.lists(st.integers(0, 1000), min_size=2, max_size=2, unique=True).map(sorted)] * 2)
def test_parse_round_trip_never_gives_another_region(x_edges, y_edges):
    region = Region(x_edges[0] / 1000, y_edges[0] / 1000, x_edges[1] / 1000, y_edges[1] / 1000)
    assert Region.parse(str(region)) == region
    with suppress(ValueError):
        assert Region.parse(str(region).replace(".", ",")) == region
