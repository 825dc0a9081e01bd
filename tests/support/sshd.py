"""OpenSSH's server on loopback, behind a relay that can drop or stall connections.

The benchmarks also use this module.
"""

import os
import pwd
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

RELAY_BUFFER_BYTES = 1 << 16


class SshServer:
    """Serves the local file system by SFTP. Put files in `directory`.

    Each connection starts `sshd -i`, so `host_key_names` and `options` apply to the next one.
    """

    def __init__(self, program_directory: Path, has_relay: bool = True) -> None:
        self._program_directory, self._has_relay = program_directory, has_relay
        # As root, sshd would need a system user and directory for privilege separation.
        self._account = pwd.getpwnam("daemon") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        self._temporary_directory = TemporaryDirectory(prefix="sshd")
        self._root = Path(self._temporary_directory.name)
        self._root.chmod(0o755)
        self.user = self._account.pw_name
        self.directory = self._root / "files"
        self.directory.mkdir()
        self.options: list[str] = []
        self.host_key_names: list[str] = []
        self.fingerprints: dict[str, str] = {}
        self.sent_bytes = 0
        # The relay drops the connection at each of these values of `sent_bytes`.
        self.drop_offsets: list[int] = []
        # The relay stops forwarding at this value of `sent_bytes`, until the client disconnects.
        self.stall_offset: int | None = None
        self._children: list[subprocess.Popen[bytes]] = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def format_url(self, pattern: str) -> str:
        return f"sftp://127.0.0.1:{self.port}{self.directory}/{pattern}"

    def add_host_key(self, name: str, key_type: str = "ed25519") -> Path:
        """Generates a host key that the server presents, and records its fingerprint."""
        path = self._generate_key(name, "-t", key_type, "-N", "")
        os.chown(path, self._account.pw_uid, -1)
        self.fingerprints[name] = self._run_keygen("-l", "-f", f"{path}.pub").split()[1]
        self.host_key_names.append(name)
        return path

    def add_user_key(self, name: str, *options: str, passphrase: str = "") -> Path:
        """Generates a key that may log in, and returns the path of its private part."""
        path = self._generate_key(name, "-N", passphrase, *(options or ("-t", "ed25519")))
        with (self._root / "authorized_keys").open("a") as authorized_keys:
            authorized_keys.write(Path(f"{path}.pub").read_text())
        return path

    def put_file(self, name: str, data: bytes | str, mtime: float | None = 1_700_000_000) -> Path:
        """Writes a file. With `mtime=None`, it keeps the current time."""
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        if mtime is not None:
            os.utime(path, (mtime, mtime))
        return path

    def read_log(self) -> str:
        return (self._root / "log").read_text()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        for child in self._children:
            child.kill()
            child.wait()
        self._temporary_directory.cleanup()

    def _generate_key(self, name: str, *options: str) -> Path:
        self._run_keygen("-q", "-f", str(self._root / name), *options)
        return self._root / name

    def _run_keygen(self, *args: str) -> str:
        return subprocess.check_output([self._program_directory / "ssh-keygen", *args], text=True)

    def _accept_connections(self) -> None:
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if not self._has_relay:
                    self._start_sshd(client)
                    continue
                server, sshd_end = socket.socketpair()
                self._start_sshd(sshd_end)
                for relay in (self._relay_requests, self._relay_responses):
                    threading.Thread(target=relay, args=(client, server), daemon=True).start()

    def _start_sshd(self, connection: socket.socket) -> None:
        options = [
            *self.options,
            *(f"HostKey {self._root / name}" for name in self.host_key_names),
            f"AuthorizedKeysFile {self._root / 'authorized_keys'}",
            f"Subsystem sftp internal-sftp -R -d {self.directory}",
            "StrictModes no",
        ]
        command = [str(self._program_directory / "sshd"), "-i", "-e", "-f", os.devnull]
        with connection, (self._root / "log").open("a") as log:
            child = subprocess.Popen(
                [*command, *(f"-o{option}" for option in options)],
                stdin=connection.fileno(),
                stdout=connection.fileno(),
                stderr=log,
                user=self._account.pw_uid,
            )
        self._children.append(child)

    def _relay_requests(self, client: socket.socket, server: socket.socket) -> None:
        with client, server, suppress(OSError):
            try:
                while data := client.recv(RELAY_BUFFER_BYTES):
                    with suppress(OSError):
                        server.sendall(data)
            finally:
                server.shutdown(socket.SHUT_RDWR)

    def _relay_responses(self, client: socket.socket, server: socket.socket) -> None:
        with suppress(OSError):
            is_stalled = False
            while data := server.recv(RELAY_BUFFER_BYTES):
                is_stalled |= self.stall_offset is not None and self.sent_bytes >= self.stall_offset
                if self.drop_offsets and self.sent_bytes >= self.drop_offsets[0]:
                    self.drop_offsets.pop(0)
                    break
                if not is_stalled:
                    client.sendall(data)
                    self.sent_bytes += len(data)
            # A reset would also discard the bytes that the client has not read yet.
            client.shutdown(socket.SHUT_WR)
