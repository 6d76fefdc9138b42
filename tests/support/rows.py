"""Reads and writes stored users directly."""

from dataclasses import replace

from inkproof.db.ids import get_current_time
from inkproof.db.repositories import samples, users


def create_stub_template(user_id, sample_count=2, model="m"):
    rows = [
        samples.SampleRow(f"s{index}", get_current_time(), model, b"features %d" % index, b"image %d" % index)
        for index in range(sample_count)
    ]
    return users.UserTemplate(user_id, model, rows, b"template", b"stability", "high", 0.01)


def save_template(storage, template, previous=None):
    with storage.database.begin_write() as connection:
        return users.save_user(connection, storage.keyring, template, previous)


def read_samples(storage, user_id):
    with storage.database.begin_snapshot() as connection:
        _, cipher = storage.require_user(connection, user_id)
        return samples.read_samples(connection, cipher)


def count_rows(storage, table):
    with storage.database.connect() as connection:
        return len(connection.execute(table.select()).all())


def outdate_user(storage, user_id, images=None):
    """Leave only the images usable, as a change of model does. `images` replaces some of them, by sample id."""
    rows = [
        replace(row, model="older", features=b"foreign", image=(images or {}).get(row.id, row.image))
        for row in read_samples(storage, user_id)
    ]
    with storage.database.connect() as connection:
        user = users.find_user(connection, user_id)
    save_template(storage, users.UserTemplate(user_id, "older", rows, b"foreign", b"foreign", "low", 0.5), user)
