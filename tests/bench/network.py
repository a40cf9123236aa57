"""`git daemon` behind a proxy that delays every packet, and counts what is asked of it."""

import contextlib
import queue
import socket
import socketserver
import threading
import time
from collections import Counter

from tests.support.servers import git_daemon, serving


def _relay(source, sink, delay, first=b""):
    """Deliver each chunk `delay` after it came, without holding up the next."""
    line = queue.Queue()

    def deliver():
        with contextlib.suppress(OSError):
            while (item := line.get())[1]:
                time.sleep(max(0, item[0] - time.monotonic()))
                sink.sendall(item[1])
            sink.shutdown(socket.SHUT_WR)

    courier = threading.Thread(target=deliver)
    courier.start()
    with contextlib.suppress(OSError):
        while chunk := first or source.recv(1 << 16):
            first = b""
            line.put((time.monotonic() + delay, chunk))
    line.put((0, b""))
    courier.join()


@contextlib.contextmanager
def remote(world, round_trip=0.0):
    """Yields the remote's URL, and a counter of `push` and `fetch` connections."""
    counts = Counter()

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            time.sleep(round_trip)  # TCP's own handshake
            request = b""
            while len(request) < 24 and (chunk := self.request.recv(1 << 16)):
                request += chunk
            counts["push" if b"git-receive-pack" in request else "fetch"] += 1
            with socket.create_connection(("127.0.0.1", int(daemon.rpartition(":")[2]))) as server:
                for end in (server, self.request):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                back = threading.Thread(target=_relay, args=(server, self.request, round_trip / 2))
                back.start()
                _relay(self.request, server, round_trip / 2, request)
                back.join()

    with git_daemon(world.path) as daemon, serving(Handler) as port:
        yield f"git://127.0.0.1:{port}/remote.git", counts
