import pytest
from PIL import Image, ImageOps

from inkproof.imaging.errors import ImageTooLargeError, NoSignatureError
from inkproof.imaging.io import raster
from inkproof.imaging.io.document import open_pages
from inkproof.imaging.io.limits import MAX_PAGES_READ
from inkproof.imaging.region import Region
from tests.imaging.files import compute_difference, draw_strokes, encode_image

PAGE_IMAGES = [draw_strokes((330 + 30 * seed, 140), seed) for seed in range(3)]
REGION = Region(0.25, 0.5, 0.5, 0.75)


def encode_pages(images, file_format):
    quality = {"quality": 95} if file_format == "PDF" else {}
    return encode_image(images[0], file_format, save_all=True, append_images=images[1:], **quality)


@pytest.mark.parametrize("file_format", ["TIFF", "PDF"])
def test_open_pages_selects_all_pages_or_one(file_format):
    content = encode_pages(PAGE_IMAGES, file_format)
    for number, (page, image) in enumerate(zip(open_pages(content), PAGE_IMAGES, strict=True), 1):
        assert (page.number, page.size) == (number, image.size)
        assert compute_difference(page.read_pixels(), image) < 1
    second = open_pages(content, 2)
    assert (second.page_count, [page.number for page in second]) == (3, [2])


@pytest.mark.parametrize("file_format", ["TIFF", "PDF"])
def test_open_pages_requires_page_above_limit(file_format):
    content = encode_pages([Image.new("L", (8, 8))] * (MAX_PAGES_READ + 1), file_format)
    with pytest.raises(ImageTooLargeError, match="101 pages"):
        open_pages(content)
    assert [page.size for page in open_pages(content, 101)] == [(8, 8)]


def test_open_pages_requires_page_for_animation():
    with pytest.raises(NoSignatureError, match="Send `page`"):
        open_pages(encode_pages([PAGE_IMAGES[0], ImageOps.flip(PAGE_IMAGES[0])], "GIF"))


@pytest.mark.parametrize("file_format", ["PNG", "JPEG", "TIFF", "PDF"])
def test_region_keeps_resolution_after_reduced_read(file_format):
    image = draw_strokes((1200, 800))
    [page] = open_pages(encode_image(image, file_format, **({} if file_format == "TIFF" else {"quality": 95})))
    assert compute_difference(page.read_pixels(max_pixels=60_000), image.reduce(4)) < 1.5
    assert compute_difference(page.read_pixels(REGION, 60_000), image.crop(REGION.to_pixel_box(*image.size))) < 1


@pytest.mark.parametrize("file_format", ["PNG", "JPEG", "TIFF", "WEBP"])
def test_size_is_upright(file_format):
    exif = Image.Exif()
    exif[0x0112] = 6
    [page] = open_pages(encode_image(PAGE_IMAGES[0], file_format, exif=exif))
    assert page.size == page.read_pixels().shape[1::-1] == (140, 330)


@pytest.mark.parametrize("file_format", ["PNG", "PDF"])
def test_interleaved_reads_return_correct_pages(file_format, monkeypatch):
    monkeypatch.setattr(raster, "_LARGE_IMAGE_PIXELS", 1000)
    pages = [page for image in PAGE_IMAGES for page in open_pages(encode_pages([image], file_format))]
    for page, image in [*zip(pages, PAGE_IMAGES, strict=True)] * 2:
        assert compute_difference(page.read_pixels(), image) < 1
