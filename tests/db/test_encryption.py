import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inkproof.db.encryption import Keyring, RecordCipher, derive_secret_id, generate_key
from inkproof.db.errors import DecryptionError

KEY = generate_key()


@settings(derandomize=True, deadline=None)
@given(st.binary(), st.text(), st.data())
def test_decrypt_round_trips_and_rejects_tampering(plaintext, user_id, data):
    cipher = RecordCipher(KEY, user_id)
    ciphertext = cipher.encrypt(plaintext, "picture", "1")
    assert cipher.decrypt(ciphertext, "picture", "1") == plaintext
    assert cipher.encrypt(plaintext, "picture", "1") != ciphertext
    index = data.draw(st.integers(0, len(ciphertext) - 1))
    for altered in (ciphertext[:index], ciphertext[:index] + bytes([ciphertext[index] ^ 1]) + ciphertext[index + 1 :]):
        with pytest.raises(DecryptionError):
            cipher.decrypt(altered, "picture", "1")


@pytest.mark.parametrize(
    "user_id, context", [("bob", ["picture", "1"]), ("ann", ["picture", "2"]), ("ann", ["picture1"])]
)
def test_ciphertext_is_bound_to_owner_and_row(user_id, context):
    ciphertext = RecordCipher(KEY, "ann").encrypt(b"ink", "picture", "1")
    with pytest.raises(DecryptionError):
        RecordCipher(KEY, user_id).decrypt(ciphertext, *context)


def test_keyring_reloads_for_unknown_secret():
    wrapped = Keyring(lambda: ["new"]).wrap_key(KEY, "ann", derive_secret_id("new"))
    secrets = ["old"]
    keyring = Keyring(lambda: secrets)
    with pytest.raises(DecryptionError):
        keyring.unwrap_key(wrapped, "ann")
    secrets.append("new")
    assert keyring.unwrap_key(wrapped, "ann") == KEY
