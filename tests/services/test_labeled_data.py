from inkproof.services.labeled_data import iter_labeled_users
from tests.support.fake_engine import create_forged_file, create_genuine_file
from tests.support.workflows import enroll_writers, list_actions, submit_verdict, verify_file


def test_samples_and_final_verdicts_label_each_signature_once(open_fake_api, database_url):
    def review_file(file, *verdicts, **body):
        review_id = verify_file(api, file)["id"]
        image = api.get(f"/reviews/{review_id}/picture").content
        for step, verdict in zip(("verdict", "correction"), verdicts, strict=False):
            submit_verdict(api, review_id, verdict, step=step, **body)
        return image

    api, sample = open_fake_api(database_url=database_url, review_queue="all"), create_genuine_file()
    api.enroll("ann", [sample])
    enroll_writers(api, "bob", sample_count=1)
    review_file(sample, "forged")
    review_file(create_genuine_file())
    review_file(create_genuine_file(), "mismatch")
    review_file(create_genuine_file(), "genuine", add_sample=True)
    genuine_image, forged_image = (
        review_file(create_genuine_file(), "cured"),
        review_file(create_forged_file(), "genuine", "forged"),
    )
    ann, bob = iter_labeled_users(api.service)
    assert (ann.genuine[2:], ann.forged, len(bob.genuine), bob.forged) == ([genuine_image], [forged_image], 1, [])
    assert list_actions(api, actor="command-line") == ["view_picture"]
