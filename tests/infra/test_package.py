"""Tests `snowchute package` and the preflight checks of the other deploy commands."""

import json
import struct
import zipfile

import pytest

from infra.artifacts import unpack_function
from infra.harness import TEST_DIRECTORY, read_sample, write_script

pytestmark = pytest.mark.extra


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_lambda_zip_contains_executable_bootstrap_and_config(workspace):
    workspace.write_sample_config("full", "aws")
    workspace.run_snowchute("package")

    with zipfile.ZipFile(workspace.package_directory / "zip-extract.zip") as archive:
        assert archive.namelist() == ["bootstrap", "snowchute.toml"]
        assert archive.getinfo("bootstrap").external_attr >> 16 == 0o100755
        assert (
            archive.read("bootstrap") == (workspace.binary_directory / "zip-extract").read_bytes()
        )
        assert (
            archive.read("snowchute.toml") == (workspace.directory / "snowchute.toml").read_bytes()
        )


def test_only_used_functions_are_packaged(workspace):
    workspace.write_sample_config("full", "aws")
    workspace.run_snowchute("package")
    workspace.write_sample_config("minimal", "aws")
    workspace.run_snowchute("package")

    assert set(read_files(workspace.package_directory)) == {"deployment.json", "object-created.zip"}


def test_package_contains_the_pipelines_of_included_files(workspace):
    sample = (TEST_DIRECTORY / "samples/extract.toml").read_text()
    workspace.write_config(f'include = ["more.toml"]\n{sample}', "aws")
    (workspace.directory / "more.toml").write_text(
        '[pipelines.rates]\nfetch.url = "https://a.test/"'
    )
    workspace.run_snowchute("package")

    _, directory = unpack_function(workspace, "scheduled-fetch")
    output = workspace.run_command("snowchute", "check", f"--config={directory}/snowchute.toml")
    assert "2 pipelines" in output


@pytest.mark.parametrize("cloud", ["gcp", "azure", "aws"])
def test_packages_are_reproducible(workspace, cloud):
    workspace.write_sample_config("full", cloud)
    workspace.run_snowchute("package")
    first_packages = read_files(workspace.package_directory)
    for binary in workspace.binary_directory.iterdir():
        binary.touch()
    workspace.run_snowchute("package")

    assert read_files(workspace.package_directory) == first_packages


def read_azure_definitions(workspace, name):
    with zipfile.ZipFile(workspace.package_directory / f"{name}.zip") as archive:
        assert archive.getinfo(name).external_attr >> 16 == 0o100755
        return {
            member_name: json.loads(archive.read(member_name))
            for member_name in archive.namelist()
            if member_name.endswith(".json")
        }


def test_azure_zip_declares_each_trigger(workspace):
    workspace.write_sample_config("full", "azure")
    workspace.run_snowchute("package")

    loader = read_azure_definitions(workspace, "object-created")
    host = loader.pop("host.json")
    assert host["customHandler"]["description"]["defaultExecutablePath"] == "object-created"
    queues = host["extensions"]["queues"]
    assert queues["messageEncoding"] == "none"
    assert queues["batchSize"] + queues["newBatchThreshold"] == 64
    bindings = {path: definition["bindings"][0] for path, definition in loader.items()}
    assert {path: (binding["type"], binding["name"]) for path, binding in bindings.items()} == {
        "events/function.json": ("queueTrigger", "message"),
        "timer/function.json": ("timerTrigger", "timer"),
        "timer-clicks/function.json": ("timerTrigger", "timer"),
    }
    assert bindings["timer-clicks/function.json"]["schedule"] == "0 30 0,6,12,18 * * *"
    # The smoke test's event is the only one that scheduled-fetch receives.
    assert "events/function.json" in read_azure_definitions(workspace, "scheduled-fetch")


def test_missing_binary_is_reported(workspace):
    workspace.write_sample_config("full", "aws")
    (workspace.binary_directory / "zip-extract").unlink()

    assert "binaries/zip-extract is missing" in workspace.run_snowchute(
        "package", expect_success=False
    )
    assert not (workspace.package_directory / "deployment.json").exists()


def create_elf(*glibc_versions, machine=0x3E):
    """Returns an ELF64 file with only a string table and a version requirement section."""
    names = b"".join(f"GLIBC_{version}".encode().ljust(16, b"\0") for version in glibc_versions)
    names += b"GLIBC_9.9".ljust(16, b"\0")  # No requirement refers to this string.
    count = len(glibc_versions)
    requirements = struct.pack("<HHIII", 1, count, 0, 16, 0) + b"".join(
        struct.pack("<8xII", 16 * index, 16 * (index < count - 1)) for index in range(count)
    )
    section_header = struct.Struct("<4xI16xQQII16x")
    sections = [
        section_header.pack(0, 0, 0, 0, 0),
        section_header.pack(3, 64, len(names), 0, 0),
        section_header.pack(0x6FFFFFFE if count else 0, 64 + len(names), len(requirements), 1, 1),
    ]
    table_offset = 64 + len(names) + len(requirements)
    header = struct.pack("<18sH20xQ10xHHH", b"\x7fELF\x02\x01\x01", machine, table_offset, 64, 3, 1)
    return b"".join([header, names, requirements, *sections])


@pytest.mark.parametrize(
    ("executable", "options", "expected_error"),
    [
        (create_elf("2.3.4", "2.28", "2.9"), [], None),
        (create_elf(), [], None),
        (create_elf("2.34", "2.9"), [], "needs glibc 2.34, above the limit of 2.28"),
        (create_elf("2.34"), ["MAX_GLIBC=2.34"], None),
        (create_elf("2.17", machine=0xB7), [], "not a Linux x86-64 executable"),
        (b"\xcf\xfa\xed\xfe", [], "not a Linux x86-64 executable"),
        (create_elf("2.17")[:80], [], "truncated or corrupt"),
    ],
    ids=["old-glibc", "static", "new-glibc", "raised-limit", "arm64", "mach-o", "truncated"],
)
def test_incompatible_binary_is_rejected(workspace, executable, options, expected_error):
    workspace.write_sample_config("minimal", "aws")
    (workspace.binary_directory / "object-created").write_bytes(executable)

    output = workspace.run_make("package", *options, expect_success=expected_error is None)
    assert (expected_error or "The packages are in") in output


def test_glibc_version_is_read_from_a_real_binary(workspace):
    workspace.write_sample_config("minimal", "aws")
    workspace.use_real_binaries("object-created")

    output = workspace.run_make("package", "MAX_GLIBC=2.2", expect_success=False)
    assert "object-created needs glibc 2." in output


def test_binaries_are_built_for_old_glibc_without_bin_dir(workspace):
    workspace.write_sample_config("minimal", "aws")
    release_directory = workspace.directory / "target/x86_64-unknown-linux-gnu/release"
    release_directory.parent.mkdir(parents=True)
    workspace.binary_directory.rename(release_directory)
    write_script(workspace.command_directory / "cargo", 'echo "$@"')
    tool_directory = workspace.directory / "tools"
    tool_directory.mkdir()
    (tool_directory / ".installed").touch()
    workspace.env["CARGO_TARGET_DIR"] = str(workspace.directory / "target")

    output = workspace.run_make(
        "package", "--silent", "BIN_DIR=", f"RELEASE_TOOLS={tool_directory}"
    )
    assert (
        "zigbuild --locked --release --workspace --target x86_64-unknown-linux-gnu.2.28" in output
    )
    assert json.loads((workspace.package_directory / "deployment.json").read_text()) == read_sample(
        "minimal", "aws"
    )


def test_every_missing_tool_and_login_is_reported_before_any_change(workspace):
    workspace.write_sample_config("full", "gcp")
    (workspace.command_directory / "crane").unlink()
    (workspace.command_directory / "terraform").unlink()
    write_script(workspace.command_directory / "gcloud", "exit 1")
    del workspace.env["SNOWFLAKE_USER"]

    output = workspace.run_snowchute("deploy", expect_success=False)
    assert "crane is not installed" in output
    assert "terraform is not installed" in output
    assert "run `gcloud auth application-default login`" in output
    assert "no Snowflake login" in output
    assert not workspace.state_directory.exists()


def install_az(workspace, version):
    write_script(workspace.command_directory / "az", f"echo '{json.dumps({'azure-cli': version})}'")


def test_outdated_azure_cli_is_rejected(workspace):
    workspace.write_sample_config("full", "azure")
    install_az(workspace, "2.86.0")

    assert "az is older than 2.87" in workspace.run_snowchute("deploy", expect_success=False)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("CLOUD=", "CLOUD is required"),
        ("CLOUD=ibm", "invalid value 'ibm'"),
        ("ENV=a/b", "--env `a/b` may contain only"),
        ("CONFIG=absent.toml", "absent.toml"),
    ],
)
def test_bad_usage_is_named(workspace, option, message):
    workspace.write_sample_config("full", "aws")

    assert message in workspace.run_make("package", option, expect_success=False)
