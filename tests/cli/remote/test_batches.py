import shutil

import httpx2
import pytest

from inkproof.imaging.io.limits import MAX_FILE_BYTES
from tests.batch.tables import read_table
from tests.client.gateway import forward_request, respond_busy, start_gateway


@pytest.fixture
def run_manifest(inkproof, workspace, tmp_path):
    def run(command, *lines, options=()):
        manifest, output_path = workspace / f"{tmp_path.name}.csv", tmp_path / "out.csv"
        manifest.write_text("\n".join(lines), encoding="utf-8")
        completed = inkproof(command, manifest, "--out", output_path, "--restart", *options)
        assert completed.exit_code in (0, 1), completed.stderr
        return read_table(output_path)

    return run


def test_verify_batch_writes_result_or_error_per_row(inkproof, workspace, tmp_path):
    (workspace / "notes.png").write_text("not a picture")
    with (workspace / "huge.png").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    rows = {
        "000451;genuine.png": "",
        "451;genuine.png": "unknown_user",
        "000451;forged.png": "",
        "000451;missing.png": "file_not_found",
        "000451;samples": "file_not_found",
        "000451;notes.png": "not_a_picture",
        "000451;huge.png": "picture_too_large",
        "000451;contract.pdf;0.5,0.6,1,0.8;2.0": "",
        "000451;contract.pdf;;0": "invalid_field",
        "000451;contract.pdf;left": "bad_row",
        "000451;contract.pdf;;two": "bad_row",
        ";genuine.png": "bad_row",
        "..;genuine.png": "invalid_field",
        "=1+1;genuine.png": "unknown_user",
        "000451;samples\\0.png": "",
    }
    (workspace / "cheques.csv").write_text("\n".join(["User_ID;Image;Region;Page", *rows]), encoding="utf-8-sig")
    completed = inkproof("verify-batch", workspace / "cheques.csv", "--out", tmp_path / "out.csv")
    results = read_table(tmp_path / "out.csv")
    assert [result["error"] for result in results] == list(rows.values())
    assert [results[index]["user_id"] for index in (0, -2)] == ["000451", "'=1+1"]
    assert "leading zeros" in results[1]["detail"]
    assert (results[-1]["decision"], results[7]["page"]) == ("reject", "2") and "copy_of_reference" in results[-1][
        "reasons"
    ]
    assert completed.exit_code == 1 and "error: 11" in completed.stdout


def test_verify_batch_passes_custom_columns_and_options(run_manifest):
    first, second, third = run_manifest(
        "verify-batch",
        "Payee,user_id,image,Reference,Operating point,Status",
        "=Ann,000451,genuine.png,000123,Strict,new",
        "Bob,000451,forged.png,000124,,",
        "Cy,000451,genuine.png,000125,lenient,",
    )
    assert (first["Payee"], first["manifest_Status"], first["reference"]) == ("'=Ann", "new", "000123")
    assert (first["operating_point"], second["operating_point"]) == ("strict", "balanced")
    assert float(first["threshold"]) > float(second["threshold"])
    assert (third["Payee"], third["reference"], third["error"]) == ("Cy", "000125", "bad_row")


def test_verify_batch_queues_similar_id(inkproof, workspace, run_manifest):
    for user_id in ("0077", "77"):
        assert inkproof("enroll", user_id, workspace / "genuine.png").exit_code == 0
    [stripped] = run_manifest("verify-batch", "user_id,image", "77,stranger.png")
    assert (stripped["status"], stripped["warnings"]) == ("review", "similar_id") and "0077" in stripped["detail"]
    assert inkproof("reviews", "show", stripped["id"]).exit_code == 0
    unpadded, padded = run_manifest("verify-batch", "user_id,image,reference", "77,forged.png,1", "0077,forged.png,1")
    assert unpadded["status"] == padded["status"]


def test_stopped_job_resumes_without_repeating_rows(inkproof, server, workspace, tmp_path):
    def forward_then_respond_401(forward):
        forward()
        return httpx2.Response(401, json={"title": "No", "status": 401, "code": "unauthorized", "detail": "Revoked."})

    inkproof("enroll", "night", *(workspace / "samples").iterdir())
    (workspace / "night.csv").write_text(
        "user_id,image,reference\n" + "".join(f"night,genuine.png,{n}\n" for n in range(12))
    )
    command = ("verify-batch", workspace / "night.csv", "--out", tmp_path / "out.csv", "--concurrency", 1)
    with start_gateway(server.url, respond_busy, forward_request, forward_then_respond_401) as url:
        stopped = inkproof(*command, url=url)
    assert stopped.exit_code == 2 and "run the same command again" in stopped.stderr
    before = read_table(tmp_path / "out.csv")
    assert inkproof(*command).exit_code == 0
    after = read_table(tmp_path / "out.csv")
    assert len(before) == 10 and after[:10] == before
    assert [int(result["row"]) for result in after] == list(range(2, 14))
    events = server.list_items("/audit", user_id="night", action="verify")
    assert sorted(event["id"] for event in events) == sorted(result["id"] for result in after)


@pytest.mark.parametrize(
    ("output_path", "options", "key"),
    [
        ("old.csv", [], {}),
        ("one.csv", ["--restart"], {}),
        ("old.csv", ["--restart"], {"key": "wrong"}),
        ("old.csv", ["--restart", "--operating-point", "lenient"], {}),
    ],
)
def test_invalid_job_overwrites_nothing(inkproof, tmp_path, output_path, options, key):
    table = "user_id,image\n1,a.png\n"
    for name in ("one.csv", "old.csv"):
        (tmp_path / name).write_text(table)
    assert (
        inkproof("verify-batch", tmp_path / "one.csv", "--out", tmp_path / output_path, *options, **key).exit_code == 2
    )
    assert (tmp_path / output_path).read_text() == table


def test_enroll_batch_reads_directories_and_skips_other_files(inkproof, workspace, tmp_path):
    users = tmp_path / "users"
    for name in ("000451", "000452", "000453", ".git"):
        shutil.copytree(workspace / "samples", users / name)
    for name in ("Thumbs.db", "000452/Thumbs.db", "000452/._0.png"):
        (users / name).write_text("stray")
    (users / "000452/4.png").rename(users / "000452/scan")
    for name in ("3.png", "4.png"):
        (users / "000453" / name).write_bytes(b"")
    (users / "000454").mkdir()
    assert inkproof("enroll-batch", users, "--out", tmp_path / "out.csv").exit_code == 1
    results = read_table(tmp_path / "out.csv")
    assert [(result["user_id"], result["error"] or result["status"], result["samples"]) for result in results] == [
        ("000451", "exists", ""),
        ("000452", "enrolled", "5"),
        ("000453", "not_a_picture", ""),
        ("000454", "no_pictures", ""),
    ]
    assert results[1]["skipped"] == "._0.png | Thumbs.db" and "3.png" in results[2]["detail"]


def test_enroll_batch_reads_manifest_with_regions_and_pages(run_manifest):
    enrolled, failed = run_manifest(
        "enroll-batch",
        "user_id;image;region;page;Branch",
        "000461;samples/0.png;;;North",
        "000462;samples/1.png;;;South",
        "000461;contract.pdf;0,5 0,6 1 0,8;2;North",
        "000462;missing.png;;;South",
    )
    assert [enrolled[name] for name in ("status", "samples", "rows", "Branch")] == ["enrolled", "2", "2 4", "North"]
    assert "contract.pdf page 2 region" in enrolled["signatures"]
    assert (failed["error"], failed["detail"][:6]) == ("file_not_found", "Row 5:")


@pytest.mark.parametrize("status", [404, 429, 500])
def test_gateway_error_stops_job_without_failing_rows(inkproof, server, workspace, tmp_path, status):
    (workspace / "gateway.csv").write_text(f"user_id,image,reference\n000451,forged.png,gateway {status}\n")
    command = ("verify-batch", workspace / "gateway.csv", "--out", tmp_path / "out.csv")
    response = httpx2.Response(status, headers={"Retry-After": "3600"}, text="Gateway")
    with start_gateway(server.url, lambda forward: response) as url:
        assert inkproof(*command, url=url).exit_code == 2
    assert read_table(tmp_path / "out.csv") == []
    assert inkproof(*command).exit_code == 0
    assert [row["decision"] for row in read_table(tmp_path / "out.csv")] == ["reject"]
