"""SFTP sources, against OpenSSH's server."""

import json
import random
import signal
import threading
import time
from contextlib import closing

import pytest

from support.load_helpers import query_rows
from support.password_ssh_server import PasswordSshServer
from support.process import wait_until

MIB = 1 << 20
SEGMENT_BYTES = 4 * MIB
MTIME = 1_700_000_000


def configure_sftp(project, sshd, pattern, options="", min_age="0s", host_key="host", auth=""):
    project.write_config(f"""
        [pipelines.p]
        fetch.url = "{sshd.format_url(pattern)}"
        fetch.auth.ssh.user = "{sshd.user}"
        fetch.auth.ssh.private_key = {{ secret = "SSH_KEY" }}
        fetch.auth.ssh.host_key = "{sshd.fingerprints[host_key]}"
        {auth}
        fetch.min_age = "{min_age}"
        table = "t"
        {options}
    """)


def build_large_csv(row_count):
    """Each row has about 64 KiB, so that conversion is cheap in a debug build."""
    generator = random.Random(1)
    rows = (f"{index},x{generator.randbytes(32 << 10).hex()}\n" for index in range(row_count))
    return "id,payload\n" + "".join(rows)


def assert_loaded_exactly(project, text):
    rows = project.run_cli("query", "SELECT id, payload FROM t ORDER BY id", "--format", "csv")
    assert rows.stdout == text


def list_segments(project):
    return [key for key in project.work.list_keys("responses/") if "/." not in key]


@pytest.mark.extra
def test_loads_each_remote_version_once_like_a_bucket_file(project, sshd):
    configure_sftp(project, sshd, "out/dt={day}/*.csv", "on_overwrite = 'replace'")
    sshd.put_file("out/dt=2024-03-21/a é #1%.csv", "id\n1\n")
    sshd.put_file("out/dt=2024-03-22/b.csv", "id\n2\n")
    for ignored in ("dt=2024-03-22/c.csv.filepart", "dt=2024-03-22/.c.csv", "archive/a.csv"):
        sshd.put_file(f"out/{ignored}", "id\n99\n")
    (sshd.directory / "out/dt=2024-03-22/link.csv").symlink_to(sshd.put_file("target", "id\n3\n"))
    assert "fetched 3 files" in project.run_cli("run").stdout
    assert "fetched 0 files" in project.run_cli("run").stdout
    name = f"{sshd.directory}/out/dt=2024-03-22/b.csv".lstrip("/")
    assert query_rows(project, "id, day") == [
        (1, "2024-03-21"),
        (2, "2024-03-22"),
        (3, "2024-03-22"),
    ]
    (row,) = project.query_rows("SELECT _source, _source_time FROM t WHERE id = 2")
    assert (row["_source"], row["_source_time"][:10]) == (name, "2023-11-14")

    sshd.put_file("out/dt=2024-03-22/b.csv", "id\n4\n", MTIME + 1)
    assert "fetched 1 file" in project.run_cli("run").stdout
    assert query_rows(project, "id") == [(1,), (3,), (4,)]
    assert len(list_segments(project)) == 3
    assert "loaded" in project.run_cli("status", name).stdout

    # The copy outlives the remote file.
    (sshd.directory / "target").unlink()
    project.run_cli("reload", "p")
    project.run_cli("unload", name)
    assert len(list_segments(project)) == 2
    assert "fetched 0 files" in project.run_cli("run").stdout
    assert query_rows(project, "id") == [(1,), (3,)]

    # The ledger recognizes the versions even if the work bucket is lost.
    for key in project.work.list_keys(""):
        project.work.delete_object(key)
    assert "fetched 2 files" in project.run_cli("run").stdout
    assert query_rows(project, "id") == [(1,), (3,)]


@pytest.mark.extra
def test_retention_deletes_only_copies_that_every_table_has_loaded(project, sshd):
    configure_sftp(project, sshd, "**/*.csv", "retention = '0s'\nsince = '2020-01-01'")
    config = (project.path / "snowchute.toml").read_text()
    second = config[config.index("[pipelines.p]") :].replace(".p]", ".q]").replace('"t"', '"u"')
    project.write_file("snowchute.toml", config + second)
    sshd.put_file("a/b/good.csv", "id\n1\n")
    sshd.put_file("old.csv", "id\n2\n", 1_000_000_000)
    (sshd.directory / "a/cycle").symlink_to(sshd.directory)
    project.run_cli("run", "p")
    assert len(list_segments(project)) == 1
    assert "fetched 0 files" in project.run_cli("run", "q").stdout
    assert query_rows(project, "id") == query_rows(project, "id", "u") == [(1,)]
    assert list_segments(project) == []
    assert "no longer in" in project.run_cli("reload", "p", status=1).stderr

    project.write_file("snowchute.toml", (config + second).replace("'0s'", "'1d'"))
    project.run_cli("run", "p", "--full-refresh")
    project.run_cli("reload", "p")
    assert query_rows(project, "id") == [(1,)]


@pytest.mark.extra
def test_accepts_any_pinned_host_key_and_stops_when_it_changes(project, sshd):
    sshd.add_host_key("ecdsa", "ecdsa")
    sshd.add_host_key("rsa", "rsa")
    for index, name in enumerate(["host", "ecdsa", "rsa"]):
        sshd.put_file(f"{index}.csv", f"id\n{index}\n")
        configure_sftp(project, sshd, "*.csv", host_key=name)
        assert "fetched 1 file" in project.run_cli("run").stdout

    sshd.host_key_names.remove("rsa")
    sshd.add_host_key("replacement", "rsa")
    sshd.put_file("3.csv", "id\n3\n")
    login_count = sshd.read_log().count("Accepted")
    message = project.run_cli("run", status=1).stderr
    assert "fetch.auth.ssh.host_key" in message
    assert sshd.fingerprints["replacement"] in message
    assert sshd.read_log().count("Accepted") == login_count == 3
    assert query_rows(project, "id") == [(0,), (1,), (2,)]
    assert "fetch failed" in project.run_cli("status", status=1).stdout


@pytest.mark.extra
def test_logs_in_with_each_key_format_and_names_the_wrong_option(project, sshd):
    sshd.options += ["Ciphers aes128-ctr", "KexAlgorithms ecdh-sha2-nistp256"]
    passphrase = 'fetch.auth.ssh.passphrase = { secret = "PASSPHRASE" }'
    configure_sftp(project, sshd, "*.csv", auth=passphrase)
    for name, options in {
        "openssh": ["-t", "ed25519", "-a", "1"],
        "pkcs8": ["-t", "ecdsa", "-m", "PKCS8"],
        "pem": ["-t", "rsa", "-b", "2048", "-m", "PEM"],
    }.items():
        key = sshd.add_user_key(name, *options, passphrase="correct horse").read_text()
        result = project.run_cli("run", env={"SSH_KEY": key, "PASSPHRASE": "correct horse"})
        assert "nothing on 127.0.0.1 matches" in result.stderr
    result = project.run_cli("run", status=1, env={"SSH_KEY": key, "PASSPHRASE": "incorrect"})
    assert "fetch.auth.ssh.passphrase" in result.stderr

    configure_sftp(project, sshd, "missing/*.csv")
    assert "`/~/`" in project.run_cli("run", status=1).stderr
    unauthorized_key = sshd.add_host_key("unauthorized").read_text()
    sshd.host_key_names.pop()
    result = project.run_cli("run", status=1, env={"SSH_KEY": unauthorized_key})
    assert "rejected the credentials in `fetch.auth.ssh`" in result.stderr


@pytest.mark.parametrize("method", ["password", "keyboard-interactive"])
def test_logs_in_with_a_password(project, tmp_path_factory, method):
    directory = tmp_path_factory.mktemp("remote")
    (directory / "a.csv").write_text("id\n1\n")
    with closing(PasswordSshServer(directory, "acme", "hunter2", method)) as server:
        project.write_config(f"""
            [connections.bank]
            base_url = "sftp://127.0.0.1:{server.port}"
            auth.ssh.user = {{ secret = "USER_NAME" }}
            auth.ssh.password = {{ secret = "PASSWORD" }}
            auth.ssh.host_key = ["SHA256:{"A" * 43}", "{server.fingerprint}"]

            [pipelines.p]
            fetch = {{ connection = "bank", path = "/~/?.csv", min_age = "0s", label = "eu" }}
            table = "t"
        """)
        result = project.run_cli("run", status=1, env={"USER_NAME": "acme", "PASSWORD": "hunter3"})
        assert "rejected the credentials" in result.stderr
        assert "hunter" not in result.stderr
        assert server.attempt_count == 1
        project.run_cli("run", env={"USER_NAME": "acme", "PASSWORD": "hunter2"})
    assert query_rows(project, "id, _source") == [(1, "eu/a.csv")]


@pytest.mark.extra
def test_resumes_after_dropped_connections_and_a_kill(project, sshd):
    text = build_large_csv(200)
    sshd.put_file("large.csv", text)
    configure_sftp(project, sshd, "*.csv", "fetch.retries = 1")
    sshd.stall_offset = SEGMENT_BYTES + MIB
    process = project.spawn_cli("run")
    wait_until(lambda: list_segments(project), "the first segment")
    process.kill_group()
    assert project.work.list_keys("manifests/") == []

    sshd.stall_offset, sshd.sent_bytes, sshd.drop_offsets = None, 0, [3 * MIB, 6 * MIB]
    project.run_cli("run")
    assert sshd.drop_offsets == []
    # A drop loses the responses in flight. Restarting the file would send 6 MiB more than its size.
    assert sshd.sent_bytes < len(text) + 3 * MIB
    assert_loaded_exactly(project, text)


@pytest.mark.extra
def test_functions_resume_after_a_deadline_and_load_on_the_event(project, sshd):
    project.use_buckets("s3")
    text = build_large_csv(80)
    sshd.put_file("large.csv", text)
    configure_sftp(project, sshd, "*.csv", "schedule = '0 6 * * *'")
    fetcher, loader = (
        project.start_function("cloud-run", "scheduled-fetch"),
        project.start_function(),
    )
    sshd.stall_offset = SEGMENT_BYTES + MIB // 2
    invocation = threading.Thread(target=fetcher.send_timer_event, args=["p"])
    invocation.start()
    wait_until(lambda: list_segments(project), "the first segment")
    fetcher.process.send_signal(signal.SIGTERM)
    invocation.join()
    assert "is paused" in project.run_cli("status").stdout

    sshd.stall_offset, sshd.sent_bytes = None, 0
    fetcher = project.start_function("lambda", "scheduled-fetch")
    assert fetcher.send_timer_event()
    assert sshd.sent_bytes < len(text) - SEGMENT_BYTES + MIB // 2
    (entry_key,) = project.work.list_keys("manifests/")
    assert all(loader.send_object_event(project.work, entry_key) for _ in range(2))
    assert_loaded_exactly(project, text)

    sshd.sent_bytes = 0
    assert fetcher.send_timer_event()
    assert sshd.sent_bytes == 0


@pytest.mark.extra
def test_growing_file_waits_while_the_others_load(project, sshd):
    configure_sftp(project, sshd, "*.csv", min_age="2s")
    sshd.put_file("complete.csv", "id\n0\n")
    sshd.put_file("unreadable.csv", "id\n-1\n").chmod(0)
    path, is_stopped, row_counts = sshd.put_file("growing.csv", "id\n", None), threading.Event(), []

    def append_rows():
        while not is_stopped.wait(0.05):
            with path.open("a") as file:
                row_counts.append(file.write("1\n"))

    writer = threading.Thread(target=append_rows)
    writer.start()
    try:
        assert "unreadable.csv: Permission denied" in project.run_cli("run", status=1).stderr
        (sshd.directory / "unreadable.csv").unlink()
        assert "growing.csv" in project.run_cli("run").stderr
    finally:
        is_stopped.set()
        writer.join()
    assert query_rows(project, "id") == [(0,)]
    assert "waiting for files to stop changing" in project.run_cli("status").stdout
    project.run_cli("run")
    assert project.query_column("SELECT sum(id) FROM t") == [len(row_counts)]

    configure_sftp(project, sshd, "*.csv", min_age="1h")
    sshd.put_file("recent.csv", "id\n1\n", time.time() - 600)
    assert "recent.csv" in project.run_cli("run").stderr


@pytest.mark.extra
def test_inspect_reads_the_next_file_and_stores_nothing(project, sshd):
    configure_sftp(project, sshd, "{region}.csv")
    sshd.put_file("emea.csv", "id,name\n1,Ada\n")
    output = project.run_cli("inspect", "p").stdout
    assert all(text in output for text in ("Ada", "region", "emea"))
    assert project.work.list_keys("") == []


SSH_AUTH = f"""user = "u", password.secret = "SSH_PASSWORD", host_key = "SHA256:{"A" * 43}" """
SFTP_FETCH = f'fetch.url = "sftp://bank.test/*.pgp"\nfetch.auth.ssh = {{ {SSH_AUTH} }}\n'


def test_rejects_options_that_would_have_no_effect(project):
    for options, expected in [
        (SFTP_FETCH.split(", host_key")[0] + "}", "auth.ssh.host_key"),
        (SFTP_FETCH.replace("SHA256:", "MD5:"), "auth.ssh.host_key"),
        (SFTP_FETCH.replace("password", "passphrase"), "`private_key`, `password` or both"),
        (SFTP_FETCH.splitlines()[0], "auth.ssh: is required"),
        (SFTP_FETCH.replace("sftp:", "https:"), "auth.ssh: requires an sftp://"),
        (SFTP_FETCH.replace("*", "{slot}"), "no `{slot}`"),
        (SFTP_FETCH + "fetch.headers.a = 'b'", "headers: applies only to HTTP"),
        (SFTP_FETCH + "fetch.auth.bearer.secret = 'T'", "only `auth.ssh`"),
        (SFTP_FETCH + "multipart = true", "multipart: requires `files`"),
        (SFTP_FETCH + "pgp = {}", "pgp: set"),
        (SFTP_FETCH + "pgp.signer = 'bank.asc'", "pgp.signer: must be the public key"),
    ]:
        project.write_config(f"[pipelines.p]\ntable = 't'\n{options}")
        assert expected in project.run_cli("check", status=2).stderr, options


def test_deployment_grants_each_secret_only_to_its_reader(project):
    project.write_file(
        "snowchute.toml",
        f"""
        storage = {{ landing = "s3://landing", work = "s3://work" }}
        [pipelines.p]
        {SFTP_FETCH}
        schedule = "0 6 * * *"
        pgp = {{ private_key.secret = "PGP_KEY", signer.secret = "PGP_SIGNER" }}
        table = "t"
        [snowflake]
        account = "myorg-myaccount"
        database = "raw"
        schema = "landed"
        warehouse = "loading"
        role = "loader"
        user = "snowchute"
        """,
    )
    functions = json.loads(project.run_cli("deployment", "--cloud", "aws").stdout)["functions"]
    assert {name: sorted(function["secrets"]) for name, function in functions.items()} == {
        "object-created": ["PGP_KEY", "PGP_SIGNER"],
        "scheduled-fetch": ["SSH_PASSWORD"],
    }
    loader = functions["object-created"]
    assert {"bucket": "work", "prefix": "manifests/"} in loader["watch"]
    assert {grant["bucket"] for grant in loader["read"] + loader["watch"]} == {"work"}
