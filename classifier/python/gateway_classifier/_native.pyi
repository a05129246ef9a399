from collections.abc import Sequence
from pathlib import Path
from typing import final

from _typeshed import StrPath
from typing_extensions import Self

from .types import (
    Agent,
    Assessment,
    Beat,
    Evidence,
    Explanation,
    Heartbeat,
    Mtime,
    Observation,
    Presence,
    Probe,
    Report,
    Row,
    Runtime,
    Signs,
    Socket,
    Spawn,
    WatcherStep,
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

def classify_gateway(record: str | bytes, now: float) -> Assessment: ...
def classify_heartbeat(mtime: Mtime, now: float) -> Heartbeat: ...
def resolve_socket(env: str | None, mtime: Mtime, record: str | bytes | None, now: float) -> Socket: ...
def classify_tmux_exit(returncode: int, stderr: str | bytes) -> Probe: ...
def classify_agents(rows: Sequence[Row]) -> dict[str, Agent]: ...
def watcher_beat(mtime: Mtime, now: float) -> Beat: ...
def watcher_tick(
    evidence: Evidence | None,
    *,
    session: Presence,
    beat: Beat,
    held: bool | None,
    now: float,
    paused: bool = False,
    period: float | None = None,
) -> WatcherStep: ...

@final
class Supervisor:
    def __new__(cls, stable: int = ...) -> Self: ...
    def tick(
        self,
        *,
        session: Presence,
        pane: str | None,
        status: str | bytes | None,
        gateway_up: bool,
        now: float,
        runtime: Runtime | None = None,
        pane_dead: bool = False,
        signs: Signs | None = None,
    ) -> Report: ...
    def explain(self) -> Explanation | None: ...

@final
class Cards:
    def __new__(cls, state_dir: StrPath, session: str, seat: str | None = None) -> Self: ...
    def update(self, supervisor: Supervisor, now: float | None = None) -> None: ...

def check_gateway(path: StrPath, now: float | None = None) -> Assessment: ...
def gateway_status_file(state_dir: StrPath) -> Path: ...
def read_mtime(path: StrPath) -> Mtime: ...
def heartbeat_file(workspace: StrPath, host: str | None = None) -> Path: ...
def find_socket(file: StrPath, now: float | None = None) -> Socket: ...

@final
class Tmux:
    def __new__(cls, socket: StrPath, *, binary: StrPath | None = None, timeout: float | None = None) -> Self: ...
    def session(self, name: str) -> Probe: ...
    def pane(self, id: str) -> Probe: ...
    def observe(self, name: str) -> Observation: ...
    def capture(self, name: str) -> str | None: ...
    def spawned(self, name: str, delay: float | None = None) -> Spawn: ...
    def agents(self, rows: Sequence[Row]) -> dict[str, Agent]: ...
