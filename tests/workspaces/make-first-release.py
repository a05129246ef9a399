#!/usr/bin/env python3
"""Has the first release (commit f666cb3) write the workspace that is checked in beside this script.

Usage: make-first-release.py PATH_TO_THAT_BINARY

The bridge runs in a scratch home, against a stand-in gateway on loopback. What it wrote is copied unchanged, except
that the scratch directory's path becomes @WORKSPACE@, and that the status file loses its mark of this machine's boot.
"""

import json
import queue
import secrets
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

OUTPUT = Path(__file__).with_name("first-release")
ROOM = "!shared:sandbox.invalid"
FAILING_ACKS = {"task-unacked", "task-held"}
RESULT_STATUS = {"task-refused": 422, "task-upload": 503}

waiting, seen = queue.Queue(), set()


class Gateway(BaseHTTPRequestHandler):
    def do_GET(self):
        if "/v1/tasks" not in self.path:
            return self.reply(200, {"agents": []})
        try:
            self.reply(200, {"tasks": [waiting.get(timeout=1)]})
        except queue.Empty:
            self.reply(200, {"tasks": []})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        *_, owner, route = self.path.split("/")
        status = 200
        if route == "ack":
            status = 503 if owner in FAILING_ACKS else 200
            seen.add(("ack", owner))
        elif route == "results":
            status = RESULT_STATUS.get(body["id"], 200)
            seen.add(("result", body["id"]))
        self.reply(status, {"ok": True, "event_id": "$posted"} if status == 200 else {"error": "not now"})

    def reply(self, status, value):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline, "the bridge did not get that far"
        time.sleep(0.02)


def serve(id, **fields):
    task = {"id": id, "task": "question", "source": "sandbox", "channel_id": ROOM, "lease_id": f"lease-of-{id}"}
    waiting.put(task | {"user_id": "@owner:sandbox.invalid", "access_tier": "owner"} | fields)
    until(lambda: ("ack", id) in seen)


def work(root):
    def answer(id, text):
        (root / f"results/{id}.txt").write_text(text)
        until(lambda: ("result", id) in seen)

    def holds(pattern):
        return lambda: any(root.glob(pattern))

    guest = {"user_id": "@guest:sandbox.invalid", "access_tier": "guest"}
    for id in ["answered", "silenced", "refused", "waiting", "claimed", "upload", "unacked"]:
        serve(f"task-{id}")
    serve("task-held", ack_first=True)
    serve("task-guest", **guest)
    serve("task-withheld", **guest)
    serve("task-mention", owner_mentioned="true", **guest)
    (root / "tasks/task-claimed.txt").rename(root / "tasks/task-claimed.claimed-core-1.txt")
    (root / "results/chart.png").write_text("PNG")
    answer("task-answered", "an old answer")
    answer("task-silenced", "[no-send]")
    answer("task-refused", "a refused answer")
    answer("task-withheld", "it is in /home/me/notes")
    answer("task-upload", f"see [file: {root}/results/chart.png]")
    for id in ["answered", "silenced", "refused", "withheld"]:
        until(holds(f"tasks/archive/task-{id}.txt"))
    until(holds("results/undelivered/task-withheld-*"))


def keep(root):
    shutil.rmtree(OUTPUT, ignore_errors=True)
    for path in root.glob("*/**/*"):
        if path.is_file():
            text = path.read_text().replace(str(root), "@WORKSPACE@")
            if path.name == "gateway-status.json" and (mark := json.loads(text)["proc_start"]):
                text = text.replace(json.dumps(mark), '"0"')
            copy = OUTPUT / path.relative_to(root)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(text)


def main(binary):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Gateway)
    server.handle_error = lambda *_: None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        environment = {
            "HOME": root,
            "TZ": "UTC",
            "SUTANDO_SUPERVISED": "1",
            "AGENT_MXID": "@agent:sandbox.invalid",
            "REMOTE_TASK_TOKEN": f"http://127.0.0.1:{server.server_port}/relay|made-up-{secrets.token_hex(8)}",
            "AGENT_CONNECT_TASK_DIR": root / "tasks",
            "AGENT_CONNECT_RESULT_DIR": root / "results",
            "AGENT_CONNECT_STATE_DIR": root / "state",
        }
        bridge = subprocess.Popen([binary], env=environment)
        try:
            work(root)
        finally:
            bridge.terminate()
            bridge.wait()
        keep(root)


main(*sys.argv[1:])
