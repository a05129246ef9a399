"""Liveness rules for an agent and its gateway bridge.

These are the rules behind `input-watch`. Answers are plain strings and dicts, typed in
`gateway_classifier.types`. Times are Unix seconds. "unknown" means cannot tell, and is never a
reason to restart anything.
"""

from ._native import (
    Cards,
    Supervisor,
    Tmux,
    check_gateway,
    classify_agents,
    classify_gateway,
    classify_heartbeat,
    classify_tmux_exit,
    find_socket,
    gateway_status_file,
    heartbeat_file,
    read_mtime,
    resolve_socket,
    watcher_beat,
    watcher_tick,
)

__all__ = [
    "Cards",
    "Supervisor",
    "Tmux",
    "check_gateway",
    "classify_agents",
    "classify_gateway",
    "classify_heartbeat",
    "classify_tmux_exit",
    "find_socket",
    "gateway_status_file",
    "heartbeat_file",
    "read_mtime",
    "resolve_socket",
    "watcher_beat",
    "watcher_tick",
]
