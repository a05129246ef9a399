#!/usr/bin/env python3
"""Has sutando run BINARY in place of its own script. Made by `remote-gateway-bridge shim @KIND@`.

`remote-gateway-bridge shim uninstall` switches back.
"""

import os
import shlex
import subprocess
import sys
from pathlib import Path

BINARY = b"@BINARY@"
KIND = "@KIND@"
SHIM = Path(__file__).parent.resolve() / Path(__file__).name

# Prints the core's row of sutando's health snapshot, with its reason in the form that the gateway takes.
HEALTH_ROW = (
    "import json, pathlib, re, sys; sys.path.insert(0, sys.argv[1]); import health_snapshot; "
    "agents = health_snapshot.snapshot(pathlib.Path(sys.argv[2]))['agents']; "
    "row = next(agent for agent in agents if agent['role'] == 'core'); "
    "reason = '-'.join(re.findall('[a-z0-9]+', str(row.get('reason') or '').lower()))[:40].rstrip('-'); "
    "print(json.dumps(dict(row, reason=reason or None)))"
)


def original() -> bytes:
    """sutando's own script: the copy that `shim install` kept, or else the one in Git."""
    kept, repository = Path(f"{SHIM}.original"), SHIM.parent.parent
    source = b""
    if kept.exists():
        source = kept.read_bytes()
    elif (repository / ".git").exists():
        show = ["git", "-C", str(repository), "show", f"HEAD:./src/{SHIM.name}"]
        source = subprocess.run(show, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=False).stdout
    if not source or b"Made by `remote-gateway-bridge shim " in source:
        raise ImportError(f"{SHIM} is a shim: restore sutando's own, then run `remote-gateway-bridge shim install`")
    return source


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


def bridge_environment(has_caller: bool) -> dict[str, str]:
    workspace = find_workspace(SHIM.parent.parent)
    env = dict(os.environ)
    # The script that starts a pool worker's lane may give it directories of its own, beside the shared state.
    state = env.get("AGENT_CONNECT_STATE_DIR")
    is_lane = has_caller and state and os.path.realpath(state) == os.path.realpath(workspace / "state")
    for name, directory in [("AGENT_CONNECT_TASK_DIR", "tasks"), ("AGENT_CONNECT_RESULT_DIR", "results")]:
        if not (is_lane and env.get(name)):
            env[name] = str(workspace / directory)
    env["AGENT_CONNECT_STATE_DIR"] = str(workspace / "state")
    env["REMOTE_MEDIA_DIR"] = env.get("REMOTE_MEDIA_DIR") or str(workspace / "data" / "remote-media")
    roots = attach_roots(workspace, SHIM.parent.parent)
    env["REMOTE_BRIDGE_ATTACH_ROOTS"] = ":".join([*roots, env.get("REMOTE_BRIDGE_ATTACH_ROOTS", "")])
    env["REMOTE_BRIDGE_ENTRYPOINT"] = str(SHIM)
    if not env.get("REMOTE_HEALTH_COMMAND") and SHIM.with_name("health_snapshot.py").exists():
        env["REMOTE_HEALTH_COMMAND"] = shlex.join([sys.executable, "-c", HEALTH_ROW, str(SHIM.parent), str(workspace)])
    return env


def start(has_caller: bool) -> None:
    if KIND == "bridge":
        # sutando knows its bridge by a command line that ends in this file's path. A caller's arguments are its own.
        arguments, env = [str(SHIM), *([] if has_caller else sys.argv[1:])], bridge_environment(has_caller)
    else:
        # sutando starts another watcher unless a command line has this file's name and the socket.
        arguments, env = sys.argv, dict(os.environ)
    try:
        os.execve(BINARY, arguments, env)
    except OSError as error:
        sys.exit(f"cannot run {os.fsdecode(BINARY)} ({error.strerror}): run `remote-gateway-bridge shim install` again")


if __name__ == "__main__":
    # There is an outer frame only if another script runs this one, as by runpy.
    start(has_caller=sys._getframe().f_back is not None)
else:
    # sutando imports its scripts for their functions, as its notifier does the watcher.
    exec(compile(original(), __file__, "exec"), globals())  # noqa: S102
