"""The shapes of arguments and answers. A `reason` is a plain `str`, since later versions may add codes."""

from typing import Any, Literal, Optional, TypedDict, Union

Presence = Literal["present", "absent", "unknown"]
Heartbeat = Literal["fresh", "stale", "absent", "unknown"]
Beat = Literal["live", "stale", "absent", "unknown"]
Runtime = Literal["claude", "codex"]
Mtime = Union[float, Literal["unreadable"], None]
"""When a file was last written. None if there is no file."""
Evidence = dict[str, Any]
"""What earlier watcher ticks saw. It is opaque, and survives a trip through JSON."""
State = Literal[
    "crashed",
    "blocked-human",
    "blocked-known",
    "logged-out",
    "gateway-down",
    "running",
    "idle-ready",
    "unobserved",
    "hung",
]


class Assessment(TypedDict):
    verdict: Literal["alive", "down", "unknown"]
    reason: str
    action: Literal["none", "wait", "human", "restart"]
    age_s: Optional[float]
    conditions: list[str]


class Socket(TypedDict):
    socket: str
    source: Literal["env", "heartbeat", "default"]


class Probe(TypedDict):
    verdict: Presence
    reason: str
    stderr: str


class Spawn(TypedDict):
    verdict: Literal["started", "died", "unknown"]
    reason: str
    stderr: str


class _RequiredRow(TypedDict):
    id: str
    pane_id: str


class Row(_RequiredRow, total=False):
    role: Optional[str]
    state: Optional[str]
    pane: Optional[Presence]
    executor: Optional[str]


class Agent(TypedDict):
    liveness: Literal["alive", "dead", "unknown"]
    state: Optional[str]


class WatcherStep(TypedDict):
    verdict: Literal["nothing", "rearm_watcher", "escalate"]
    reason: str
    count: int
    evidence: Evidence


class Report(TypedDict):
    state: State
    detail: str
    prompt: Optional[str]
    kind: Optional[str]


class _RequiredFailure(TypedDict):
    cause: Literal["login", "limit", "passing", "refused"]
    text: str


class Failure(_RequiredFailure, total=False):
    resets_at: Optional[float]
    shared: bool


class Failed(TypedDict):
    failed: Failure


class Signs(TypedDict, total=False):
    """What the pane's processes and the agent's own records say."""

    pane_pid: int
    program: Literal["agent", "stopped-agent", "shell", "launcher", "busy-shell", "other"]
    activity: Optional[Literal["busy", "idle", "approval", "question", "menu"]]
    last_turn: Union[Literal["answered"], Failed, None]
    log_bytes: Optional[int]


class Observation(TypedDict):
    session: Presence
    pane: Optional[str]
    runtime: Optional[Runtime]
    pane_dead: bool
    signs: Signs


class Explanation(TypedDict):
    rule: str
    runtime: Runtime
    line: Optional[int]
    row: Optional[str]
