#!/usr/bin/env python3
"""Runs input-watch as sutando's watcher. Made by `remote-gateway-bridge shim watch`.

It belongs at src/core-input-watch.py, and `git checkout` of that file switches back.
"""

import os
import sys

BINARY = b"@BINARY@"


def main() -> None:
    try:
        # sutando starts another watcher unless a command line has this file's name and the socket.
        os.execv(BINARY, sys.argv)
    except OSError as error:
        sys.exit(f"cannot run {os.fsdecode(BINARY)} ({error.strerror}): run `remote-gateway-bridge shim watch` again")


if __name__ == "__main__":
    main()
