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


def attach_roots(workspace: Path, repository: Path) -> list[str]:
    """The directories that sutando lets an answer attach from, less any that would give a secret away."""
    env = os.environ
    # Short forms where there is one, since a colon in a path would split the list.
    roots = ["notes", "docs"]
    memory = env.get("SUTANDO_MEMORY_DIR") or env.get("SUTANDO_PRIVATE_DIR")
    if memory:
        roots.append(os.path.join(os.path.abspath(os.path.expanduser(memory)), "notes"))
    roots += ["~/Desktop/iclr-backups", "~/Documents/sutando-launch-assets"]

    def real(path: "str | Path") -> Path:
        return Path(os.path.realpath(os.path.expanduser(path)))

    channels = Path(env.get("CLAUDE_CONFIG_DIR") or "~/.claude") / "channels"
    named = [env.get(name) for name in ("REMOTE_TASK_TOKEN_FILE", "AG2_DEVICE_ENV", "REMOTE_BRIDGE_BINDING_KEY")]
    usual = [workspace / "state", repository / ".env", channels, "~/.config/ag2-sparrow", "~/.ssh"]
    secrets = [real(str(path)) for path in (*usual, *named) if path]

    def is_safe(root: str) -> bool:
        found = real(workspace / os.path.expanduser(root))
        shared = [secret for secret in secrets if found in (secret, *secret.parents) or secret in found.parents]
        if shared or ":" in root:
            why = f"it overlaps {shared[0]}" if shared else "its path has a colon"
            print(f"answers may not attach from {root}: {why}", file=sys.stderr)
            return False
        return True

    return [root for root in roots if is_safe(root)]


def main() -> None:
    shim = Path(__file__).parent.resolve() / Path(__file__).name
    workspace = find_workspace(shim.parent.parent)
    env = dict(os.environ)
    env["AGENT_CONNECT_TASK_DIR"] = str(workspace / "tasks")
    env["AGENT_CONNECT_RESULT_DIR"] = str(workspace / "results")
    env["AGENT_CONNECT_STATE_DIR"] = str(workspace / "state")
    env["REMOTE_MEDIA_DIR"] = env.get("REMOTE_MEDIA_DIR") or str(workspace / "data" / "remote-media")
    roots = attach_roots(workspace, shim.parent.parent)
    env["REMOTE_BRIDGE_ATTACH_ROOTS"] = ":".join([*roots, env.get("REMOTE_BRIDGE_ATTACH_ROOTS", "")])
    env["REMOTE_BRIDGE_ENTRYPOINT"] = str(shim)
    try:
        # sutando knows its bridge by a command line that ends in this file's path.
        os.execve(BINARY, [str(shim), *sys.argv[1:]], env)
    except OSError as error:
        sys.exit(f"cannot run {os.fsdecode(BINARY)} ({error.strerror}): run `remote-gateway-bridge shim bridge` again")


if __name__ == "__main__":
    main()
