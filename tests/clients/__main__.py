"""Runs pytest with loopback up. `tox -e clients` starts it in a new network namespace."""

import fcntl
import socket
import struct
import sys

import pytest

SET_FLAGS, UP = 0x8914, 1

with socket.socket() as control:
    fcntl.ioctl(control, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
sys.exit(pytest.main())
