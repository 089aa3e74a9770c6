"""With this folder on PYTHONPATH, Python can reach this machine and no other."""

import sys

LOOPBACK = (None, "", "localhost", "127.0.0.1", "::1")


def refuse_other_hosts(event, arguments):
    host = None
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    if host not in LOOPBACK:
        raise OSError(f"The network is unplugged, so {host} is out of reach.")


sys.addaudithook(refuse_other_hosts)
