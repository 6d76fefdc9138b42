from inkproof.services.enrollment import reindexing
from tests.support.fake_engine import create_file, create_genuine_file, create_sample_files
from tests.support.rows import outdate_user, read_samples
from tests.support.servers import parse_problem
from tests.support.workflows import create_cheque, enroll_writers, verify_file


def enroll_outdated_user(api, image):
    """Enroll `ann` with `image` as her only stored sample, from another model. Return the sample's id."""
    (sample,) = api.enroll("ann", create_sample_files(count=1)).json()["samples"]
    outdate_user(api.service, "ann", {sample["id"]: image})
    return sample["id"]


def test_outdated_user_is_refitted_on_first_use(any_fake_api):
    api = enroll_writers(any_fake_api, "ann", "bob")
    expected_samples = api.get_json("/users/ann/samples")
    verify_file(api, create_genuine_file())
    for user_id in ("ann", "bob"):
        outdate_user(api.service, user_id)
    assert api.get_json("/users/ann")["model"] == "older"
    assert verify_file(api, create_genuine_file())["decision"] == "accept"
    assert (api.get_json("/users/ann")["model"], api.get_json("/users/ann/samples")) == ("fake-model", expected_samples)
    api.enroll("bob", create_sample_files("bob", 1), mode="add")
    assert [row.model for row in read_samples(api.service, "bob")] == ["fake-model"] * 4


def test_reindex_resumes_and_names_users_who_need_samples(any_fake_api):
    api, blank, blank_images = any_fake_api, create_file(), {}
    for user_id, blank_count in [("ann", 0), ("bob", 0), ("cy", 1), ("di", 2)]:
        enrolled = api.enroll(user_id, create_sample_files(user_id, 2)).json()["samples"]
        blank_images[user_id] = {sample["id"]: blank for sample in enrolled[:blank_count]}
    for user_id, images in blank_images.items():
        outdate_user(api.service, user_id, images)
    api.get_json("/users/ann/stability")
    assert reindexing.count_outdated_users(api.service) == 3
    *successes, failure = reindexing.reindex_users(api.service)
    assert successes == [None, None] and "'di'" in failure
    (message,) = reindexing.describe_unreadable_samples(api.service)
    assert "'cy' has 1 usable" in message
    assert verify_file(api, create_genuine_file("cy"), "cy")["decision"] == "accept"
    assert parse_problem(api.verify(create_genuine_file("di"), "di")) == (409, "sample_unreadable")
    for user_id, images in blank_images.items():
        assert all(api.get(f"/users/{user_id}/samples/{sample_id}/picture").content == blank for sample_id in images)
    (set_aside,) = api.get_json("/users/cy")["set_aside"]
    assert set_aside["reason"] == "unreadable"
    assert api.delete(f"/users/cy/samples/{set_aside['id']}").status_code == 204
    assert api.enroll("di", create_sample_files("di"), mode="replace").status_code == 201
    assert reindexing.describe_unreadable_samples(api.service) == []
    assert reindexing.count_outdated_users(api.service) == 0


def test_stored_card_is_split_once_and_kept(any_fake_api):
    api, card = any_fake_api, create_cheque("ann", "ann", "ann", "ann", "witness")
    sample_id = enroll_outdated_user(api, card)
    for _ in range(2):
        assert list(reindexing.reindex_users(api.service)) == [None]
        user = api.get_json("/users/ann")
        assert user["sample_count"] == 4 and [sample["reason"] for sample in user["set_aside"]] == ["split"]
        outdate_user(api.service, "ann")
    assert api.get(f"/users/ann/samples/{sample_id}/picture").content == card
    assert verify_file(api, create_genuine_file("witness"))["decision"] == "reject"


def test_stored_card_of_two_writers_is_unreadable(fake_api):
    enroll_outdated_user(fake_api, create_cheque("ann", "ann", "bob", "bob"))
    assert parse_problem(fake_api.verify(create_genuine_file())) == (409, "sample_unreadable")
