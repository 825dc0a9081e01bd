"""Compares decryption with GnuPG and DuckDB, and SFTP downloads with OpenSSH's client."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from benches.benchmark import (
    BenchmarkResult,
    assert_equal,
    check_peak_memory,
    check_slowdown,
    run_interleaved,
)
from benches.cases import Settings, count_rows, generate_sized_input
from benches.end_to_end.memory import MAX_FUNCTION_MIB
from benches.project import ORDERS_PIPELINE, Project, create_project
from support.gnupg import create_keyring
from support.sshd import SshServer

PROGRAM_DIRECTORY = Path(__file__).resolve().parents[2] / ".tools/crypto/bin"
# GnuPG defaults to zlib, and to CFB unless the recipient's key requests OCB.
ENCRYPTION_OPTIONS = {
    "CFB, zlib": [],
    "CFB, uncompressed": ["--compress-algo=none"],
    "OCB, uncompressed": ["--force-ocb", "--compress-algo=none"],
}
DUCKDB_PROGRAM = """
import duckdb, sys
duckdb.connect(config={"threads": sys.argv[2]}).execute(
    "COPY (FROM read_csv('/dev/stdin')) TO $1 (FORMAT parquet, COMPRESSION snappy)", [sys.argv[1]]
)
"""


def _get_large_csv(settings: Settings) -> Path:
    """Returns a file of about 2 GB."""
    path = settings.input_directory / "tenfold-orders.csv"
    if not path.exists():
        generate_sized_input("tenfold", path, settings.get_input("orders.csv"))
    return path


def _time_conversion(project: Project, command: list[str | Path], row_count: int) -> list[float]:
    output_directory = project.path / "out"
    output_directory.mkdir()
    sample = project.measure_command(command)
    paths = output_directory.glob("*.parquet")
    assert_equal("rows", sum(count_rows("parquet", path) for path in paths), row_count)
    shutil.rmtree(output_directory)
    return [sample.wall_secs, sample.peak_mib]


def measure_decryption(settings: Settings) -> Iterator[BenchmarkResult]:
    source, thread_count = _get_large_csv(settings), str(max(settings.core_counts))
    row_count = count_rows("csv", source)
    pipeline = ORDERS_PIPELINE + 'pgp.private_key = { secret = "PGP_KEY" }\n'
    with (
        create_keyring(PROGRAM_DIRECTORY) as gnupg,
        create_project(settings, pipeline, has_high_latency=True) as project,
    ):
        gnupg.generate_key("recipient", "ed25519", {"encr": "cv25519"})
        project.env["PGP_KEY"] = gnupg.export_private_key("recipient")
        message, output_directory = project.path / "orders.csv.pgp", project.path / "out"
        command = project.build_cli_command("convert", message, "--out", output_directory)
        command += ["--threads", thread_count, "-o", "pgp.private_key.secret=PGP_KEY"]
        gpg = shlex.join(map(str, [*gnupg.command, "--decrypt", message]))
        duckdb = [sys.executable, "-c", DUCKDB_PROGRAM, f"{output_directory}/0.parquet"]
        baseline: list[str | Path] = ["sh", "-c", f"{gpg} | {shlex.join([*duckdb, thread_count])}"]
        for name, options in ENCRYPTION_OPTIONS.items():
            gnupg.run_gpg(*options, "-r", "recipient", "-o", message, "--encrypt", source)
            [secs, peak_mib], [baseline_secs, _] = run_interleaved(
                settings.run_count,
                partial(_time_conversion, project, command, row_count),
                partial(_time_conversion, project, baseline, row_count),
            )
            metric = f"{source.stat().st_size / 1e9:.1f} GB of CSV, {name}"
            yield check_slowdown(f"{metric}, wall time", secs, "gpg into DuckDB", baseline_secs, 1)
            yield check_peak_memory(f"{metric}, convert", peak_mib, MAX_FUNCTION_MIB)

        # OCB needs the most memory, because it buffers chunks of 4 MiB.
        function = project.start_function()
        function.send_events([project.add_landing_file(message)])
        secs, peak_mib = time.perf_counter() - function.start_time, function.peak_mib
        assert_equal("rows", project.count_rows(), row_count)
        yield check_peak_memory(
            f"{metric}, bucket to commit in {secs:.1f} s", peak_mib, MAX_FUNCTION_MIB
        )


def _hash_files(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()


def _time_download(project: Project, command: list[str | Path], expected_hash: str) -> list[float]:
    """Both programs write under `responses`: snowchute numbered segments, and sftp one file."""
    directory = project.work_directory / "responses"
    directory.mkdir(parents=True)
    sample = project.measure_command(command)
    segments = sorted(directory.rglob("[0-9]*"), key=lambda path: (len(path.name), path.name))
    assert_equal("the hash", _hash_files(filter(Path.is_file, segments)), expected_hash)
    shutil.rmtree(project.work_directory)
    return [sample.wall_secs, sample.peak_mib]


def measure_sftp_download(settings: Settings) -> Iterator[BenchmarkResult]:
    source = _get_large_csv(settings)
    with (
        closing(SshServer(PROGRAM_DIRECTORY, has_relay=False)) as server,
        create_project(settings) as project,
    ):
        host_key, user_key = server.add_host_key("host"), server.add_user_key("user")
        remote_path = shutil.copyfile(source, server.directory / "orders.csv")
        os.utime(remote_path, (time.time() - 3600,) * 2)
        subprocess.run(["sync"], check=True)
        project.env["SSH_KEY"] = user_key.read_text()
        project.write_config(f"""
            [pipelines.orders.fetch]
            url = "{server.format_url("*.csv")}"
            auth.ssh.user = "{server.user}"
            auth.ssh.private_key = {{ secret = "SSH_KEY" }}
            auth.ssh.host_key = "{server.fingerprints["host"]}"
        """)
        known_hosts = project.path / "known_hosts"
        known_hosts.write_text(f"[127.0.0.1]:{server.port} {Path(f'{host_key}.pub').read_text()}")
        sftp: list[str | Path] = [
            PROGRAM_DIRECTORY / "sftp",
            "-q",
            "-F",
            os.devnull,
            "-i",
            user_key,
        ]
        sftp += ["-S", PROGRAM_DIRECTORY / "ssh", f"-oUserKnownHostsFile={known_hosts}"]
        sftp += ["-P", str(server.port)]
        paths: list[str | Path] = [f"{server.user}@127.0.0.1:{remote_path}"]
        paths.append(project.work_directory / "responses/0")
        measure_once = partial(_time_download, project, expected_hash=_hash_files([source]))
        [secs, peak_mib], [default_secs, _], [gcm_secs, _] = run_interleaved(
            settings.run_count,
            partial(measure_once, project.build_cli_command("run")),
            partial(measure_once, sftp + paths),
            partial(measure_once, [*sftp, "-c", "aes256-gcm@openssh.com", *paths]),
        )
    metric = f"{source.stat().st_size / 1e9:.1f} GB on loopback"
    yield check_slowdown(f"{metric}, wall time", secs, "sftp", default_secs, 1.2)
    yield check_slowdown(f"{metric}, wall time", secs, "sftp with AES-GCM", gcm_secs, 1.2)
    yield check_peak_memory(metric, peak_mib, MAX_FUNCTION_MIB)
