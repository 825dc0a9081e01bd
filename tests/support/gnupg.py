"""Generates OpenPGP keys and messages with GnuPG. The benchmarks also use this module."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

PREFERENCES = "AES256 AES SHA512 SHA256 ZLIB BZIP2 ZIP Uncompressed"


class GnuPG:
    """A keyring in a temporary home directory. A key is identified by its name."""

    def __init__(self, program_directory: Path, home_directory: Path) -> None:
        self.command: list[str | Path] = [program_directory / "gpg", "--homedir", home_directory]
        self.command += ["--batch", "--yes", "--quiet", "--trust-model", "always"]
        self.command += ["--pinentry-mode", "loopback", "--disable-dirmngr"]

    def run_gpg(self, *args: str | Path, data: bytes = b"") -> bytes:
        result = subprocess.run([*self.command, *args], input=data, capture_output=True)
        if result.returncode:
            raise RuntimeError(f"gpg {args} failed: {result.stderr.decode()}")
        return result.stdout

    def generate_key(
        self, name: str, algorithm: str, subkeys: dict[str, str], passphrase: str = ""
    ) -> None:
        """Generates a signing key, and a subkey for each usage and algorithm in `subkeys`."""
        # Without OCB among the preferences, messages use CFB unless `--force-ocb` is passed.
        options = ["--passphrase", passphrase, "--default-preference-list", PREFERENCES]
        self.run_gpg(*options, "--quick-generate-key", name, algorithm, "sign", "never")
        listing = self.run_gpg("--with-colons", "--list-keys", f"={name}").decode()
        fingerprint = listing.split("\nfpr:")[1].split(":")[8]
        for usage, subkey_algorithm in subkeys.items():
            self.run_gpg(*options, "--quick-add-key", fingerprint, subkey_algorithm, usage, "never")

    def export_private_key(self, name: str, passphrase: str = "") -> str:
        args = ["--passphrase", passphrase, "--armor", "--export-secret-keys", f"={name}"]
        return self.run_gpg(*args).decode()

    def export_public_key(self, name: str) -> str:
        return self.run_gpg("--armor", "--export", f"={name}").decode()

    def encrypt_data(
        self, data: bytes | str, recipient: str, *options: str, signer: str = ""
    ) -> bytes:
        signing = ["--local-user", f"={signer}", "--sign"] if signer else []
        data = data.encode() if isinstance(data, str) else data
        return self.run_gpg(*options, *signing, "-r", f"={recipient}", "--encrypt", data=data)


@contextmanager
def create_keyring(program_directory: Path) -> Iterator[GnuPG]:
    # The path of the agent's socket has a length limit, which a test's directory can exceed.
    with TemporaryDirectory(prefix="gpg") as directory:
        # The default iteration count is calibrated to take 0.1 s for each use of a passphrase.
        Path(directory, "gpg-agent.conf").write_text("s2k-count 65536\ndisable-scdaemon\n")
        try:
            yield GnuPG(program_directory, Path(directory))
        finally:
            stop_agent = ["--homedir", directory, "--kill", "gpg-agent"]
            subprocess.run([program_directory / "gpgconf", *stop_agent], check=False)
