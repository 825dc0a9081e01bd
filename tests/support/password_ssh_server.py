"""An SFTP server that accepts a password. OpenSSH's would need a system account for that."""

import asyncio
import threading
from pathlib import Path

import asyncssh

from support.http_server import LOOPBACK


class PasswordSshServer:
    """Serves `directory` as its root. `method` is `password` or `keyboard-interactive`."""

    def __init__(self, directory: Path, user: str, password: str, method: str) -> None:
        self.attempt_count = 0
        server = self

        class Authenticator(asyncssh.SSHServer):
            def password_auth_supported(self) -> bool:
                return True

            def validate_password(self, username: str, attempt: str) -> bool:
                server.attempt_count += 1
                return (username, attempt) == (user, password)

        host_key = asyncssh.generate_private_key("ssh-ed25519")
        self.fingerprint = host_key.get_fingerprint()

        async def start_listener() -> asyncssh.SSHAcceptor:
            return await asyncssh.listen(
                LOOPBACK,
                0,
                server_factory=Authenticator,
                server_host_keys=[host_key],
                password_auth=method == "password",
                kbdint_auth=method == "keyboard-interactive",
                sftp_factory=lambda channel: asyncssh.SFTPServer(channel, bytes(directory)),
            )

        self._loop = asyncio.new_event_loop()
        self._listener = self._loop.run_until_complete(start_listener())
        self.port = self._listener.get_port()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def close(self) -> None:
        async def stop_listener() -> None:
            self._listener.close()
            await self._listener.wait_closed()

        asyncio.run_coroutine_threadsafe(stop_listener(), self._loop).result(10)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
