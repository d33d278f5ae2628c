"""Passes connections from one loopback port to another, and breaks one at its next COMMIT if the file `order` says so.

lose   The server commits, and the client hears nothing of it.
delay  The client is cut off, and its COMMIT arrives only once another connection asks for the checkpoint's locks.
"""

import os
import socket
import sys
import threading

own_port, server_port = map(int, sys.argv[1:])
locks_wanted = threading.Event()


def pass_replies(server, client):
    try:
        while reply := server.recv(65536):
            client.sendall(reply)
    except OSError:
        pass


def pass_requests(client):
    server = socket.create_connection(("127.0.0.1", server_port))
    replies = threading.Thread(target=pass_replies, args=(server, client))
    replies.start()
    while request := client.recv(65536):
        if b"COMMIT" in request and os.path.exists("order"):
            with open("order") as file:
                order = file.read()
            os.remove("order")
            locks_wanted.clear()
            client.shutdown(socket.SHUT_RDWR)
            if order == "delay":
                locks_wanted.wait()
            server.sendall(request)
            # The reply cannot be passed on, which ends that thread. The server stays connected to finish.
            replies.join()
            print("done:", order, flush=True)
            threading.Event().wait()
        server.sendall(request)
        if b"`locks`+1" in request:
            locks_wanted.set()
    server.shutdown(socket.SHUT_RDWR)


listener = socket.create_server(("127.0.0.1", own_port))
print("ready", flush=True)
while True:
    connection, _ = listener.accept()
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    threading.Thread(target=pass_requests, args=(connection,)).start()
