"""Git servers on the loopback address."""

import os
import shlex
import socketserver
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from unittest import mock

from tests.support import tools


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128


@contextmanager
def serving(handler):
    with Server(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


@contextmanager
def git_daemon(folder):
    """`git daemon` for each connection, as inetd would start it; so the port is ours before anyone is told it."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            command = ["git", "daemon", "--inetd", "--export-all", "--enable=receive-pack", f"--base-path={folder}"]
            subprocess.run(
                command, stdin=self.request.fileno(), stdout=self.request.fileno(), stderr=subprocess.DEVNULL
            )

    with serving(Handler) as port:
        yield f"git://127.0.0.1:{port}"


@contextmanager
def sshd(folder, passphrase=""):
    """OpenSSH's server for each connection. Meanwhile git's ssh knows only `folder/ssh/user` and `known_hosts`."""
    program = tools.program("/usr/sbin/sshd")
    keys = folder / "ssh"
    keys.mkdir()
    for name, phrase in (("host", ""), ("user", passphrase)):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", phrase, "-f", keys / name], check=True)
    (keys / "known_hosts").write_text(f"ours {(keys / 'host.pub').read_text()}")
    (keys / "server").write_text(
        f'HostKey "{keys}/host"\nAuthorizedKeysFile "{keys}/user.pub"\nStrictModes no\nUsePAM no\nPermitUserRC no\n'
        f'AuthenticationMethods publickey\nAcceptEnv GIT_PROTOCOL\nSetEnv "HOME={keys}"\n'
    )
    (keys / "client").write_text(
        f'IdentityFile "{keys}/user"\nIdentitiesOnly yes\nUserKnownHostsFile "{keys}/known_hosts"\n'
        "GlobalKnownHostsFile none\nHostKeyAlias ours\nKexAlgorithms curve25519-sha256\n"
    )
    if os.getuid() == 0:
        # Started by root, it wants the folder that its service would make.
        Path("/run/sshd").mkdir(exist_ok=True)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            link = self.request.fileno()
            subprocess.run([program, "-i", "-f", keys / "server", "-E", keys / "log"], stdin=link, stdout=link)

    client = shlex.join(["ssh", "-F", str(keys / "client")])
    with serving(Handler) as port, mock.patch.dict(os.environ, GIT_SSH_COMMAND=client):
        yield f"ssh://127.0.0.1:{port}{folder}"


@contextmanager
def smart_http(folder):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path, _, query = self.path.partition("?")
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = {
                "GIT_PROJECT_ROOT": str(folder),
                "GIT_HTTP_EXPORT_ALL": "1",
                "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
                "REMOTE_USER": "tester",
                "REQUEST_METHOD": self.command,
                "PATH_INFO": path,
                "QUERY_STRING": query,
                "CONTENT_TYPE": self.headers.get("Content-Type", ""),
                "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            }
            reply = subprocess.run(
                ["git", "http-backend"], input=body, env={**os.environ, **request}, capture_output=True
            )
            head, _, content = reply.stdout.partition(b"\r\n\r\n")
            headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
            self.send_response(int(headers.pop("Status", "200").split()[0]))
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with serving(Handler) as port:
        yield f"http://127.0.0.1:{port}"
