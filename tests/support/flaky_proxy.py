"""A TCP proxy on loopback that loses connections, as load balancers and NAT gateways do."""

import contextlib
import socket
import threading
from collections.abc import Iterator


class _Link:
    """One client's connection, and the proxy's own to the upstream server."""

    def __init__(self, client: socket.socket, server: socket.socket) -> None:
        self.client, self.server = client, server
        self.forgotten = False

    def carry(self, source: socket.socket, target: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if not self.forgotten:
                    target.sendall(data)
        # The client of a forgotten connection does not learn that the server has closed it.
        if source is self.client or not self.forgotten:
            self.drop()

    def drop(self) -> None:
        for end in (self.client, self.server):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class FlakyProxy:
    """Forwards `port` to `upstream`, which is HOST:PORT. Starts at once, and is a context manager.

    Its methods act on the connections that are open at that moment, and return how many those are.
    """

    def __init__(self, upstream: str) -> None:
        host, _, port = upstream.rpartition(":")
        self._upstream = (host, int(port))
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.port: int = self._listener.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self.accepted = 0
        self._links: set[_Link] = set()
        self._lock = threading.Lock()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def drop_connections(self) -> int:
        """Closes them, which both ends see."""
        with self._lock:
            for link in self._links:
                link.drop()
            return len(self._links)

    def forget_connections(self) -> int:
        """Discards all that is sent on them from now on, and tells neither end."""
        with self._lock:
            for link in self._links:
                link.forgotten = True
            return len(self._links)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self.accepted += 1
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with (
            contextlib.suppress(OSError),
            client,
            socket.create_connection(self._upstream) as server,
            self._linked(client, server) as link,
        ):
            replies = threading.Thread(target=link.carry, args=(server, client), daemon=True)
            replies.start()
            link.carry(client, server)
            replies.join()

    @contextlib.contextmanager
    def _linked(self, client: socket.socket, server: socket.socket) -> Iterator[_Link]:
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        link = _Link(client, server)
        with self._lock:
            self._links.add(link)
        try:
            yield link
        finally:
            with self._lock:
                self._links.remove(link)

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()
        self.drop_connections()

    def __enter__(self) -> "FlakyProxy":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
