"""The shipped model, and cached synthetic signatures as it extracts them."""

import io
from functools import cache

from PIL import Image

from inkproof.inference.engine import Engine
from inkproof.synthetic.datasets import write_synthetic_dataset
from inkproof.synthetic.specimens import DEMO_WRITERS, render_sample


@cache
def get_engine():
    return Engine()


def render_image(index=0, writer=0, forged=False):
    return render_sample(DEMO_WRITERS[writer], index, forged)


def encode_image(image):
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "BMP")
    return buffer.getvalue()


def extract_signature(image):
    (signature,) = get_engine().extract_signatures(encode_image(image))
    return signature


@cache
def get_signature(index=0, writer=0, forged=False):
    return extract_signature(render_image(index, writer, forged))


def get_features(index=0, writer=0, forged=False):
    return get_signature(index, writer, forged).features


def get_references(writer=0, count=5):
    return [get_features(index, writer) for index in range(count)]


@cache
def get_template(writer=0):
    return get_engine().fit_template(get_references(writer))


def get_threshold():
    return get_engine().calibration.operating_points["balanced"].threshold


def compare_image(image, writer=0):
    return get_engine().compare_signature(get_template(writer), extract_signature(image))


def is_accepted(image, writer=0):
    return compare_image(image, writer).score >= get_threshold()


def create_dataset(directory, writers, genuine=7, forged=3):
    write_synthetic_dataset(directory, range(300, 300 + writers), genuine, forged, jobs=1)
    return directory


def prepare_pair(template, features):
    return template.prepare_pair(features, get_engine().extractor.feature_extractor.convert_channel)
