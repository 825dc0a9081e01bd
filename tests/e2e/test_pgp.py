"""OpenPGP messages that GnuPG wrote."""

import gzip
import io
import random
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.archives import build_tar, build_zip, flip_bit
from support.http_server import Response
from support.load_helpers import configure_pipeline, query_rows
from support.process import wait_until
from support.workbooks import build_csv_and_xlsx

pytestmark = pytest.mark.extra

KEY = "pgp.private_key = { secret = 'PGP_KEY' }\n"
SIGNER = "pgp.signer = { secret = 'PGP_SIGNER' }\n"
UNCOMPRESSED = "--compress-algo=none"
CANARY = "c4nary-7f3a"


@pytest.fixture(autouse=True)
def _set_secrets(project, gnupg):
    project.env["PGP_KEY"] = gnupg.export_private_key("curve")
    project.env["PGP_SIGNER"] = gnupg.export_public_key("bank")


def build_csv(row_id):
    return f"id,name\n{row_id},{CANARY}\n".encode()


def build_large_csv(row_count):
    generator = random.Random(1)
    rows = (f"{index},x{generator.randbytes(2048).hex()}\n" for index in range(row_count))
    return ("id,name\n" + "".join(rows)).encode()


def put_files(project, files):
    for key, data in files.items():
        project.landing.put_object(key, data)


def assert_refused(project, expected_messages):
    message = project.run_cli("run", status=1).stderr
    for key, expected in expected_messages.items():
        assert any(key in line and expected in line for line in message.splitlines()), (
            key,
            message,
        )
    assert [key for key in project.work.list_keys("receipts/") if ".loaded" in key] == []
    assert_has_no_plaintext(project)


def assert_has_no_plaintext(project):
    for path in (project.path / ".snowchute/work").rglob("*"):
        if path.is_file():
            assert "staging" not in path.parts
            assert CANARY.encode() not in path.read_bytes(), path


def test_loads_every_cipher_encoding_and_container(project, gnupg):
    project.env["PGP_KEY"] += gnupg.export_private_key("rsa", "correct horse")
    project.env["PASSPHRASE"] = "correct horse"
    configure_pipeline(project, KEY + "pgp.passphrase = { secret = 'PASSPHRASE' }", "*")
    parquet = io.BytesIO()
    pq.write_table(pa.table({"id": [12], "name": [CANARY]}), parquet)
    encrypt = gnupg.encrypt_data
    armored = encrypt(build_csv(5), "curve", "--armor", "--comment=a comment")
    files = {
        "cfb.csv.pgp": encrypt(build_csv(0), "curve"),
        "ocb.csv.gpg": encrypt(build_csv(1), "curve", "--force-ocb", UNCOMPRESSED),
        "rsa.csv.pgp": encrypt(
            build_csv(2), "rsa", "--allow-old-cipher-algos", "--cipher-algo=CAST5", "-t"
        ),
        "signed.asc": encrypt(build_csv(3), "rsa", "--armor", signer="bank"),
        "hidden-recipient": encrypt(build_csv(4), "curve", "--throw-keyids", "-r=bank"),
        "windows.csv.asc": b"\xef\xbb\xbf\r\n" + armored.replace(b"\n", b"\r\n") + b"\r\n\x1a",
        "bzip2.pgp": encrypt(build_csv(6), "curve", "--compress-algo=bzip2"),
        "a.jsonl.gz.pgp": encrypt(
            gzip.compress(b'{"id": 7, "name": "%s"}' % CANARY.encode()), "curve"
        ),
        "a.tar.gz.pgp": encrypt(gzip.compress(build_tar({"a.csv": build_csv(8)})), "curve"),
        "a.zip.pgp": encrypt(build_zip({"a.csv": build_csv(9), "b.csv": build_csv(10)}), "curve"),
        "a.xlsx.pgp": encrypt(build_csv_and_xlsx(build_csv(11).decode())[1][1], "curve"),
        "a.parquet.pgp": encrypt(parquet.getvalue(), "curve"),
        "outer.zip": build_zip({"a.csv.pgp": encrypt(build_csv(13), "curve")}),
        "twice.pgp": encrypt(encrypt(build_csv(14), "curve"), "curve"),
        "unencrypted.csv": build_csv(15),
    }
    assert b" tag=18 " in gnupg.run_gpg("--list-packets", data=files["cfb.csv.pgp"])
    assert b" tag=20 " in gnupg.run_gpg("--list-packets", data=files["ocb.csv.gpg"])
    put_files(project, files)
    project.run_cli("run")
    assert query_rows(project, "id, name") == [(index, CANARY) for index in range(16)]
    assert_has_no_plaintext(project)

    # Encrypting the same content again yields other bytes, but it is not a new version.
    project.landing.put_object("cfb.csv.pgp", encrypt(build_csv(0), "curve", "--armor"))
    project.run_cli("run")
    assert len(query_rows(project, "id")) == 16


def test_refuses_wrong_keys_and_corrupt_messages(project, gnupg):
    configure_pipeline(project, KEY, "*")
    files, expected = {}, {}
    for name, options in {
        "cfb": [UNCOMPRESSED],
        "zlib": [],
        "ocb": ["--force-ocb", "--chunk-size=16", UNCOMPRESSED],
    }.items():
        # The large message is partly parsed before its integrity check.
        for size, data in {"small": build_csv(1) * 20, "large": build_large_csv(150)}.items():
            message = gnupg.encrypt_data(data, "curve", *options)
            files |= {
                f"{name}-{size}-flipped": flip_bit(message, len(message) * 3 // 4),
                f"{name}-{size}-flipped-tag": flip_bit(message, len(message) - 1),
                f"{name}-{size}-truncated": message[: len(message) * 3 // 4],
                f"{name}-{size}-no-tag": message[:-16],
                f"{name}-{size}-appended": message * 2,
            }
    armored = gnupg.encrypt_data(build_csv(1), "curve", "--armor")
    files["armor-truncated"] = armored[:-60]
    expected = dict.fromkeys(files, "corrupt or truncated")
    for key, data, message in [
        ("two-messages", armored * 2, "after the end of its OpenPGP message"),
        ("wrong-key", gnupg.encrypt_data(build_csv(1), "rsa"), "`pgp.private_key` cannot decrypt"),
        (
            "no-mdc",
            gnupg.encrypt_data(build_csv(1), "curve", "--rfc2440", "--cipher-algo=CAST5"),
            "without an integrity",
        ),
        ("plain.pgp", build_csv(1), "is named as an OpenPGP message"),
        (
            "bad-row",
            gnupg.encrypt_data(build_csv(1) + b"2,%s,x\n" % CANARY.encode(), "curve"),
            "line 3",
        ),
    ]:
        files[key], expected[key] = data, message
    put_files(project, files)
    assert_refused(project, expected)


def test_names_the_missing_option_and_retries_once_it_is_set(project, gnupg):
    project.landing.put_object("a.pgp", gnupg.encrypt_data(build_csv(1), "rsa"))
    configure_pipeline(project, "", "*")
    assert_refused(project, {"a.pgp": "set `pgp.private_key`"})
    configure_pipeline(project, KEY + "pgp.passphrase = { secret = 'PASSPHRASE' }", "*")
    project.env |= {"PGP_KEY": project.env["PGP_SIGNER"], "PASSPHRASE": "incorrect"}
    assert_refused(project, {"a.pgp": "`pgp.private_key` must contain"})
    project.env["PGP_KEY"] = gnupg.export_private_key("rsa", "correct horse")
    # The keys are random, so their hash could equal that of the previous refusal.
    configure_pipeline(project, KEY + "pgp.passphrase = { secret = 'WRONG' }", "*")
    project.env |= {"WRONG": "incorrect", "PASSPHRASE": "correct horse"}
    assert_refused(project, {"a.pgp": "`pgp.passphrase` is missing or wrong"})
    configure_pipeline(
        project, KEY + "pgp.passphrase = { secret = 'PASSPHRASE' }\ntrim = true", "*"
    )
    project.run_cli("run")

    symmetric = gnupg.run_gpg("--passphrase=correct horse", "--symmetric", data=build_csv(2))
    project.write_file("local.gpg", symmetric)
    project.run_cli("load", "local.gpg", "--table=t", "-o", "pgp.passphrase.secret=PASSPHRASE")
    assert query_rows(project, "id") == [(1,), (2,)]


def test_requires_a_signature_by_the_signer(project, gnupg):
    configure_pipeline(project, KEY + SIGNER, "*")
    encrypt, data = gnupg.encrypt_data, build_csv(0)
    signed = gnupg.run_gpg("--local-user==bank", UNCOMPRESSED, "--sign", data=data)
    files = {
        "plain.csv": data,
        "plain.zip": build_zip({"a.csv": data}),
        "unsigned.pgp": encrypt(data, "curve"),
        "impostor.pgp": encrypt(data, "curve", signer="curve"),
        "edited.pgp": signed.replace(b"id,name\n0", b"id,name\n9"),
        "mixed.zip": build_zip({"a.csv.pgp": signed, "b.csv": data}),
    }
    put_files(project, files)
    assert_refused(project, dict.fromkeys(files, "`pgp.signer`"))

    for key in files:
        project.landing.delete_object(key)
    signed_files = {
        "encrypted.pgp": encrypt(build_csv(1), "curve", signer="bank"),
        "text.asc": encrypt(build_csv(2), "curve", "-at", "--local-user==curve", signer="bank"),
        "only-signed.pgp": signed,
        "two-steps.pgp": encrypt(gnupg.run_gpg("-u=bank", "--sign", data=build_csv(3)), "curve"),
    }
    put_files(project, signed_files)
    configure_pipeline(project, f"{KEY}pgp.signer = '''\n{project.env['PGP_SIGNER']}'''", "*")
    project.run_cli("run")
    assert query_rows(project, "id") == [(0,), (1,), (2,), (3,)]


def test_extracts_nothing_before_the_integrity_check(project, gnupg):
    project.write_config(f"[pipelines.p]\nfiles = '*'\nextract_to = 'out'\n{KEY}")
    members = {"a.csv": build_csv(1), "b.csv": build_large_csv(150)}
    tar = gnupg.encrypt_data(build_tar(members), "curve", UNCOMPRESSED)
    single = gnupg.encrypt_data(members["b.csv"], "curve", UNCOMPRESSED)
    files = {
        "corrupt.tar.pgp": flip_bit(tar, len(tar) - 1),
        "corrupt.csv.pgp": flip_bit(single, len(single) - 1),
        "a.zip.pgp": gnupg.encrypt_data(build_zip(members), "curve"),
        "b.csv.pgp": single,
    }
    put_files(project, files)
    extractor = project.start_function("cloud-run", "zip-extract")
    assert all(extractor.send_object_event(project.landing, key) for key in files)
    paths = (project.path / "out").rglob("*.csv")
    assert {str(path.relative_to(project.path / "out")): path.read_bytes() for path in paths} == {
        "a.zip.pgp/a.csv": members["a.csv"],
        "a.zip.pgp/b.csv": members["b.csv"],
        "b.csv.pgp/b.csv": members["b.csv"],
    }
    assert not list((project.path / "out").glob("corrupt*/*"))


def test_decrypts_fetched_files(project, gnupg, api):
    for index, options in enumerate([[], ["--armor"]]):
        message = gnupg.encrypt_data(build_csv(index), "curve", *options)
        api.handler = lambda _, message=message: Response(200, message)
        project.write_config(
            f"[pipelines.p]\nfetch.url = '{api.url}/a.csv.pgp'\ntable = 't'\n{KEY}"
        )
        project.run_cli("run")
    assert query_rows(project, "id") == [(0,), (1,)]
    assert_has_no_plaintext(project)


def test_spools_a_large_zip_and_deletes_the_parquet_of_a_killed_load(project, gnupg):
    # The last row changes the type of `id`, so the converter reads the message twice.
    data = build_large_csv(4_200) + f"last,{CANARY}\n".encode()
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        writer.writestr("a.csv", data)
    project.landing.put_object(
        "a.zip.pgp", gnupg.encrypt_data(archive.getvalue(), "curve", UNCOMPRESSED)
    )
    configure_pipeline(project, KEY, "*")
    project.env["TMPDIR"] = str(project.write_file("tmp/marker", "").parent)
    process, staging = project.spawn_cli("run"), project.path / ".snowchute/work/staging"
    wait_until(lambda: list(staging.glob("decrypted/*/*")), "a staged file")
    process.kill_group()
    assert [path.name for path in (project.path / "tmp").iterdir()] == ["marker"]
    project.run_cli("run")
    assert project.query_column("SELECT count(DISTINCT id) FROM t") == [4_201]
    assert_has_no_plaintext(project)
