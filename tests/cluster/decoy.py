"""decoy.py MANNER COMMAND...: runs a command while something that is no rank listens on this test
host at 192.0.2.2, on every port that h2 may choose. Then prints how many bytes a caller sent it."""

import socket
import subprocess
import sys
import threading

heard = []


def serve(listener, manner):
    while True:
        caller, _ = listener.accept()
        said = caller.recv(1 << 16)
        heard.append(len(said))
        if manner != "silent":
            caller.sendall(said if manner == "echo" else b"HTTP/1.1 400 Bad Request\r\n" * 9)
        while said := caller.recv(1 << 16):
            heard[-1] += len(said)


for port in range(40000, 40032):
    listening = socket.create_server(("192.0.2.2", port))
    threading.Thread(target=serve, args=(listening, sys.argv[1]), daemon=True).start()
status = subprocess.call(sys.argv[2:])
print("the decoy heard", max(heard, default=0), "bytes")
sys.exit(status)
