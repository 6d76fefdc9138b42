import pytest
from sqlalchemy import select

from inkproof.db import tables
from inkproof.db.errors import ConcurrentChangeError, DecryptionError
from inkproof.db.paging import PageRequest
from inkproof.db.repositories import samples, users
from tests.support.rows import count_rows, create_stub_template, read_samples, save_template


def test_save_user_round_trips_and_stores_no_plaintext(storage):
    template = create_stub_template("ann", sample_count=12)
    user = save_template(storage, template)
    assert read_samples(storage, "ann") == template.samples
    with storage.database.connect() as connection:
        cipher = user.create_cipher(storage.keyring)
        assert users.read_template(connection, cipher, user.revision) == (b"template", b"stability")
        assert list(samples.read_features(connection, cipher)) == [sample.id for sample in template.samples]
        raw = repr(
            connection.execute(
                select(tables.samples, tables.templates).select_from(
                    tables.samples.join(tables.users).join(tables.templates)
                )
            ).all()
        )
    assert not any(word in raw for word in ("features", "image", "template", "stability"))


def test_sample_moved_to_other_user_does_not_decrypt(storage):
    ann, mallory = (
        save_template(storage, create_stub_template("ann")),
        save_template(storage, create_stub_template("mallory")),
    )
    with storage.database.begin_write() as connection:
        connection.execute(tables.samples.delete().filter_by(owner=ann.id))
        connection.execute(tables.samples.update().where(tables.samples.c.owner == mallory.id).values(owner=ann.id))
    with pytest.raises(DecryptionError, match="'ann'"):
        read_samples(storage, "ann")


def test_save_user_refuses_stale_revision(storage):
    first = save_template(storage, create_stub_template("ann"))
    save_template(storage, create_stub_template("ann", sample_count=3), previous=first)
    for previous in (first, None):
        with pytest.raises(ConcurrentChangeError):
            save_template(storage, create_stub_template("ann", sample_count=1), previous)
    assert len(read_samples(storage, "ann")) == 3


def test_delete_user_cascades(storage):
    ann = save_template(storage, create_stub_template("ann"))
    with storage.database.begin_write() as connection:
        assert users.delete_user(connection, ann)
        assert not users.delete_user(connection, ann)
    assert count_rows(storage, tables.samples) == count_rows(storage, tables.templates) == 0


def test_search_users_orders_and_matches_bytewise(storage):
    ids = ["007", "100%", "Bob", "a_b", "axb", "b\\c", "ÉLODIE", "Иван", "李"]
    for user_id in reversed(ids):
        save_template(storage, create_stub_template(user_id, sample_count=1))

    def list_user_ids(text="", after=None):
        with storage.database.connect() as connection:
            page, after, _ = users.search_users(connection, PageRequest(after, limit=3), text)
        return [user.user_id for user in page] + (list_user_ids(text, after) if after else [])

    assert list_user_ids() == ids
    assert [list_user_ids(text) for text in ("%", "_", "\\", "élo", "иВ", "'")] == [
        ["100%"],
        ["a_b"],
        ["b\\c"],
        ["ÉLODIE"],
        ["Иван"],
        [],
    ]
