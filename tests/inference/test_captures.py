import io

import cv2
import numpy as np
import pytest
from matplotlib import cbook
from PIL import Image, ImageDraw, ImageFont

from inkproof.imaging.errors import InvalidImageError, NoSignatureError
from inkproof.imaging.preprocessing import measure_stroke_length, normalize_ink, remove_background
from inkproof.inference.decision import DecisionContext, make_decision, select_policy
from inkproof.synthetic.pens import PENS, render_trajectory, simulate_scan
from inkproof.synthetic.specimens import DEMO_WRITERS, generate_writer, render_sample
from tests.support.model import (
    compare_image,
    encode_image,
    extract_signature,
    get_engine,
    get_threshold,
    is_accepted,
    render_image,
)

RNG = np.random.default_rng


def pad_image(image, margin=60):
    return np.pad(image, margin, constant_values=int(np.median(image)))


def scale_image(image, factor):
    return cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)


def overprint_image(image, draw_layer, color=(30, 30, 30)):
    page = pad_image(image)
    layer = Image.new("RGB", page.shape[::-1], "white")
    draw_layer(ImageDraw.Draw(layer), *layer.size, color)
    return (np.asarray(layer) / 255 * page[..., None]).astype(np.uint8)


def draw_slanted_line(draw, width, height, color):
    draw.line((5, 0.66 * height, width - 5, 0.69 * height), color, 2)
    draw.text((20, height - 35), "Account holder", color, ImageFont.load_default(18))


def draw_dashed_line(draw, width, height, color):
    for x in range(0, width, 14):
        draw.line((x, 0.7 * height, x + 7, 0.7 * height), color, 2)


def draw_open_box(draw, width, height, color):
    draw.rectangle((25, 25, width + 50, height - 25), outline=color, width=3)


def draw_grid(draw, width, height, color):
    for offset in range(0, width, 40):
        draw.line((offset, 0, offset, height), color)
        draw.line((0, offset, width, offset), color)


def draw_stamp(draw, width, height, color):
    x, y = 0.7 * width, height / 2
    draw.ellipse((x - 110, y - 80, x + 110, y + 80), outline=color, width=4)
    draw.text((x, y), "PAID", color, ImageFont.load_default(40), anchor="mm")


def draw_printed_name(draw, width, height, color):
    draw.text((70, height - 100), "ACCOUNT HOLDER\nHead of Purchasing", color, ImageFont.load_default(24))


def draw_waves(draw, width, height, color):
    x = np.arange(0, width, 4)
    for y in range(-20, height + 20, 11):
        draw.line(np.column_stack([x, y + 14 * np.sin(x / 19 + y)]).ravel().tolist(), color)


def photograph_on_desk(image):
    slip = pad_image(image)
    photo = np.pad(slip, 150, constant_values=60) * np.linspace(1, 0.6, slip.shape[1] + 300)
    return (photo[..., None] * (1, 0.93, 0.8) + RNG(0).normal(0, 3, (*photo.shape, 1))).clip(0, 255).astype(np.uint8)


def add_dust(image):
    page = pad_image(image, 150)
    for y, x in RNG(0).integers(0, page.shape, (40, 2)):
        page[y : y + 3, x : x + 3] = 50
    return page


def rotate_image(image, degrees):
    paper = int(np.median(image))
    return np.asarray(Image.fromarray(image).rotate(degrees, Image.Resampling.BICUBIC, True, fillcolor=paper))


def reduce_contrast(image):
    return cv2.normalize(image, None, 195, 245, cv2.NORM_MINMAX)


CAPTURES = {
    "light on dark": lambda image: 255 - image,
    "wide margins": lambda image: pad_image(image, 400),
    "half size": lambda image: scale_image(image, 0.5),
    "tilted left": lambda image: rotate_image(image, 15),
    "tilted right": lambda image: rotate_image(image, -15),
    "one bit": lambda image: cv2.threshold(image, 0, 255, cv2.THRESH_OTSU)[1],
    "faint": reduce_contrast,
    "blurred": lambda image: cv2.GaussianBlur(image, (0, 0), 1.5),
    "red ink": lambda image: np.dstack([np.full_like(image, 245), image, image]),
    "on a slanted line": lambda image: overprint_image(image, draw_slanted_line),
    "on a dashed line": lambda image: overprint_image(image, draw_dashed_line),
    "in a cut-off box": lambda image: overprint_image(image, draw_open_box),
    "on squared paper": lambda image: overprint_image(image, draw_grid, (150, 180, 230)),
    "under a stamp": lambda image: overprint_image(image, draw_stamp, (150, 80, 200)),
    "on a desk": photograph_on_desk,
    "dusty": add_dust,
    "sideways": lambda image: np.rot90(image),
    "sideways the other way": lambda image: np.rot90(image, 3),
    "upside down": lambda image: np.rot90(image, 2),
    "over a printed name": lambda image: overprint_image(image, draw_printed_name),
    "on security print": lambda image: overprint_image(image, draw_waves, (150, 200, 170)),
    "on a dark pad": lambda image: np.pad(255 - pad_image(image), 150, constant_values=255),
}


@pytest.mark.parametrize("capture", CAPTURES)
def test_capture_preserves_both_decisions(capture):
    assert is_accepted(CAPTURES[capture](render_image(5)))
    assert not is_accepted(CAPTURES[capture](render_image(0, forged=True)))


def test_coarse_pass_isolates_only_images_without_print():
    def is_isolated(image):
        return get_engine().extractor.detector.detect_coarse_boxes(image).isolated_ink is not None

    images = [render_sample(writer, 0, forged=False) for writer in range(200, 220)]
    assert np.mean([is_isolated(image) for image in images]) > 0.5
    for draw_layer in (draw_slanted_line, draw_dashed_line, draw_open_box, draw_grid):
        assert not any(is_isolated(overprint_image(image, draw_layer)) for image in images)
    assert not any(is_isolated(overprint_image(image, draw_stamp, (200, 60, 70))) for image in images)


@pytest.mark.parametrize("writer", range(3))
def test_black_stamp_causes_no_silent_rejection(writer):
    comparison = compare_image(overprint_image(render_image(5, writer), draw_stamp), writer)
    result = make_decision(comparison, select_policy(get_engine().calibration, "balanced"), DecisionContext())
    assert (result.decision, result.review) != ("reject", False)


@pytest.mark.parametrize("pen", PENS)
def test_genuine_signature_is_accepted_in_any_pen(pen):
    trajectory = generate_writer(DEMO_WRITERS[0]).generate_genuine(RNG([DEMO_WRITERS[0], 5, 1]))
    comparison = compare_image(simulate_scan(render_trajectory(trajectory, PENS[pen], RNG(0)), RNG(0)))
    assert comparison.score >= get_threshold()


@pytest.mark.parametrize("pen", ["ballpoint", "gel"])
def test_segmentation_keeps_own_underline(pen):
    name = generate_writer(DEMO_WRITERS[0]).generate_genuine(RNG(0))
    points = np.concatenate(name)
    position = np.linspace(0, 1, 60)
    x, y = np.quantile(points[:, 0], 0.1) + 0.7 * np.ptp(points[:, 0]) * position, points[:, 1].min() - 0.6
    underline = np.column_stack([x, y + 0.4 * np.sin(2.4 * position), 1 - 0.5 * position])
    image = simulate_scan(render_trajectory([*name, underline], PENS[pen], RNG(0)), RNG(0))
    unsegmented = normalize_ink(remove_background(image).ink_intensity)
    length = measure_stroke_length(unsegmented.pixels) / unsegmented.scale
    assert extract_signature(image).quality.stroke_length == pytest.approx(length, rel=0.01)


def render_text(text, size, shape):
    page = Image.new("L", shape, 250)
    ImageDraw.Draw(page).text((40, 40), text, 20, ImageFont.load_default(size), spacing=size)
    return np.array(page)


def render_unsigned_letter():
    return render_text("We hereby confirm the order of the goods as they are listed above\n" * 12, 20, (850, 1100))


def render_two_taps():
    pad = np.full((200, 500), 255, np.uint8)
    return cv2.circle(cv2.circle(pad, (120, 90), 4, 0, -1), (370, 130), 4, 0, -1)


def load_photograph():
    return np.asarray(Image.open(cbook.get_sample_data("grace_hopper.jpg")))


@pytest.mark.parametrize(
    ("code", "image"),
    [
        ("blank", lambda: np.full((200, 500), 255, np.uint8)),
        ("blank", lambda: np.zeros((200, 500, 3), np.uint8)),
        ("blank", lambda: RNG(0).normal(235, 4, (200, 500)).astype(np.uint8)),
        ("noise", lambda: RNG(0).integers(0, 256, (200, 500), np.uint8)),
        ("no_signature", lambda: render_text("John Smith", 60, (600, 200))),
        ("no_signature", lambda: overprint_image(np.full((100, 400), 250, np.uint8), draw_slanted_line)),
        ("no_signature", render_unsigned_letter),
        ("no_signature", render_two_taps),
        ("no_signature", load_photograph),
        ("too_small", lambda: scale_image(render_image(), 0.09)),
        ("too_small", lambda: np.zeros((1, 1), np.uint8)),
        ("too_blurred", lambda: cv2.GaussianBlur(pad_image(render_image()), (0, 0), 7)),
    ],
)
def test_unusable_image_raises_with_code(code, image):
    with pytest.raises(NoSignatureError) as error:
        extract_signature(image())
    assert error.value.code == code


def test_black_image_error_suggests_png():
    with pytest.raises(NoSignatureError, match="save it as PNG"):
        extract_signature(np.zeros((200, 500, 3), np.uint8))


def test_colored_stamp_is_removed_from_faint_signature():
    def draw_ring(draw, width, height, color):
        draw.ellipse(
            (width / 2 - 0.45 * height, 0.05 * height, width / 2 + 0.45 * height, 0.95 * height), None, color, 4
        )

    unstamped = pad_image(cv2.normalize(render_image(), None, 150, 245, cv2.NORM_MINMAX), 120)
    clean, stamped = (
        extract_signature(image).quality for image in (unstamped, overprint_image(unstamped, draw_ring, (60, 90, 220)))
    )
    assert (stamped.width, stamped.height) == pytest.approx((clean.width, clean.height), abs=6)


def test_poor_image_gets_warning():
    def get_warning_codes(image):
        return [warning.code for warning in extract_signature(image).warnings]

    assert get_warning_codes(render_image()) == []
    assert get_warning_codes(reduce_contrast(render_image())) == ["faint"]
    assert "low_resolution" in get_warning_codes(scale_image(render_image(), 0.25))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP"])
def test_mutated_file_is_scored_or_raises_clear_error(kind):
    file, rng = io.BytesIO(), RNG(0)
    Image.fromarray(scale_image(render_image(), 0.5)).save(file, kind)
    for _ in range(25):
        content = np.frombuffer(file.getvalue(), np.uint8).copy()
        content[rng.integers(rng.choice([120, len(content)]), size=3)] = rng.integers(256, size=3)
        assert_scored_or_clear_error(content.tobytes())


@pytest.mark.parametrize("seed", range(60))
def test_random_polyline_is_scored_or_raises_clear_error(seed):
    rng = RNG(seed)
    height, width = np.exp(rng.uniform(1.5, 7.5, 2)).astype(int)
    image = np.full((height, width), rng.integers(256), np.uint8)
    points = rng.integers(0, (width, height), (rng.integers(2, 12), 2)).astype(np.int32)
    cv2.polylines(image, [points], False, int(rng.integers(256)), int(rng.integers(1, 9)))
    assert_scored_or_clear_error(encode_image(image))


def assert_scored_or_clear_error(content):
    try:
        signature = get_engine().extract_signatures(content)[0]
    except InvalidImageError as error:
        assert error.code and error.detail.endswith(".")
    else:
        assert np.isfinite(
            get_engine().compare_signature(get_engine().fit_template([signature.features]), signature).score
        )
