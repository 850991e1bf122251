"""A TCP relay on loopback, between a gateway and its Redis, that can lose or slow a reply."""

import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, target_port):
        self.target_port = target_port  # for new connections, like a DNS name that moves
        self.lose_reply_to = None  # the next request that holds these bytes
        self.lost = []
        self.rewrite = lambda reply: reply  # sees each piece of a reply, and may take its time
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._port = self._listener.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self._port}/0"
        self._is_open = True
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def _accept(self):
        while True:
            client, _ = self._listener.accept()
            if not self._is_open:
                return client.close()
            threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        address, doomed = ("127.0.0.1", self.target_port), threading.Event()
        with client, suppress(OSError), socket.create_connection(address) as server:
            threading.Thread(target=self._reply, args=[server, client, doomed], daemon=True).start()
            while request := client.recv(65536):
                if self.lose_reply_to and self.lose_reply_to in request:
                    self.lose_reply_to = None
                    doomed.set()
                server.sendall(request)

    def _reply(self, server, client, doomed):
        with suppress(OSError):
            while (reply := server.recv(65536)) and not doomed.is_set():
                client.sendall(self.rewrite(reply))
            if reply:
                self.lost.append(reply)
            client.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._is_open = False
        socket.create_connection(("127.0.0.1", self._port)).close()
        self._acceptor.join()
        self._listener.close()
