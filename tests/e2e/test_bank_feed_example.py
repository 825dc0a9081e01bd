"""examples/bank-feed, from OpenSSH's server through the two functions into the Snowflake fake."""

import tomllib
from decimal import Decimal

import pytest
import tomlkit

from support.process import ROOT

EXAMPLE = ROOT / "examples/bank-feed"


@pytest.mark.extra
def test_bank_feed_example_loads_only_complete_signed_files(project, snowflake, sshd, gnupg):
    pipelines = tomllib.loads((EXAMPLE / "snowchute.toml").read_text())["pipelines"]
    fetch = pipelines["payments"]["fetch"]
    fetch["url"] = fetch["url"].replace("sftp://bank.example.com/", sshd.format_url(""))
    fetch["auth"]["ssh"] |= {"user": sshd.user, "host_key": sshd.fingerprints["host"]}
    project.write_config(tomlkit.dumps({"pipelines": pipelines}))
    plaintext = (EXAMPLE / "payments.txt").read_bytes()
    for day, data, signer in [
        (21, plaintext, "bank"),
        (22, plaintext.replace(b"000125000", b"000125001"), "bank"),
        (23, plaintext, ""),
    ]:
        message = gnupg.encrypt_data(data, "curve", signer=signer)
        sshd.put_file(f"outbox/payments_2024-03-{day}.txt.pgp", message)

    # Each function has only its own secrets.
    fetcher = project.start_function("lambda", "scheduled-fetch")
    del project.env["SSH_KEY"]
    project.env["PGP_KEY"] = gnupg.export_private_key("curve")
    project.env["BANK_PUBLIC_KEY"] = gnupg.export_public_key("bank")
    loader = project.start_function("lambda")
    for _ in range(2):
        assert fetcher.send_timer_event("payments")
        keys = project.work.list_keys("manifests/")
        assert all(loader.send_object_event(project.work, key) for key in keys)

    sql = "SELECT file_date, account, value_date, amount, payee FROM payments ORDER BY _source_row"
    assert [tuple(row.values()) for row in project.query_rows(sql)] == [
        ("2024-03-21", "0000451902", "2024-03-21", Decimal("1250.00"), "Northwind Traders"),
        ("2024-03-21", "0000451902", "2024-03-21", Decimal("49.99"), "Café Zürich"),
        ("2024-03-21", "0007730015", "2024-03-22", Decimal("87050.25"), "Contoso Payroll"),
    ]
    status = project.run_cli("status", status=1).stdout
    assert "sum_amount" in status
    assert "`pgp.signer` requires" in status
