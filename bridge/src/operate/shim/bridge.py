#!/usr/bin/env python3
"""Runs remote-gateway-bridge in sutando's workspace. Made by `remote-gateway-bridge shim bridge`.

It belongs at src/remote-gateway-bridge.py, and `git checkout` of that file switches back.
"""

import os
import subprocess
import sys
from pathlib import Path

BINARY = b"@BINARY@"


def find_workspace(repository: Path) -> Path:
    """Asks sutando. A guess would put tasks where nobody looks."""
    script = repository / "scripts" / "sutando-config.sh"
    asked = subprocess.run(["bash", script, "workspace"], stdout=subprocess.PIPE, check=False)
    workspace = Path(os.fsdecode(asked.stdout).rstrip("\n"))
    if asked.returncode != 0 or not workspace.is_absolute():
        sys.exit(f"{script} named no workspace: is this file in sutando's src directory?")
    return workspace


def main() -> None:
    shim = Path(__file__).parent.resolve() / Path(__file__).name
    workspace = find_workspace(shim.parent.parent)
    env = dict(os.environ)
    env["AGENT_CONNECT_TASK_DIR"] = str(workspace / "tasks")
    env["AGENT_CONNECT_RESULT_DIR"] = str(workspace / "results")
    env["AGENT_CONNECT_STATE_DIR"] = str(workspace / "state")
    env["REMOTE_MEDIA_DIR"] = env.get("REMOTE_MEDIA_DIR") or str(workspace / "data" / "remote-media")
    # Relative to the workspace, whose own path may have a colon in it.
    env["REMOTE_BRIDGE_ATTACH_ROOTS"] = "notes:docs:" + env.get("REMOTE_BRIDGE_ATTACH_ROOTS", "")
    env["REMOTE_BRIDGE_ENTRYPOINT"] = str(shim)
    try:
        # sutando knows its bridge by a command line that ends in this file's path.
        os.execve(BINARY, [str(shim), *sys.argv[1:]], env)
    except OSError as error:
        sys.exit(f"cannot run {os.fsdecode(BINARY)} ({error.strerror}): run `remote-gateway-bridge shim bridge` again")


if __name__ == "__main__":
    main()
