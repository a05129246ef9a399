#!/usr/bin/env python3
"""Has the second release (commit 74a9eb2) write the home directory that is checked in beside this script.

Usage: make-second-release.py PATH_TO_THAT_BINARY

The bridge runs in a scratch home, against a stand-in gateway on loopback, and is killed at the end. What it wrote is
copied unchanged, except that in text files the scratch path becomes @HOME@, the token becomes @TOKEN@ and the status
loses `awake` and `writer_lock`, which describe this machine. Keys, the lease and SQLite's shared memory are left out.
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

OUTPUT = Path(__file__).with_name("second-release")
AGENT, OWNER, DM = "@agent:sandbox.invalid", "@owner:sandbox.invalid", "!owner:sandbox.invalid"
ROOM = "!shared:sandbox.invalid"

waiting, seen = queue.Queue(), set()


class Gateway(BaseHTTPRequestHandler):
    def do_GET(self):
        if "/v1/media/" in self.path:
            return time.sleep(600)
        if "/v1/tasks" not in self.path:
            return self.reply(200, {"agents": [{"id": AGENT, "owner": OWNER, "owner_dm_room": DM}]})
        try:
            self.reply(200, {"tasks": [waiting.get(timeout=0.2)]})
        except queue.Empty:
            self.reply(200, {"tasks": []})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        *_, owner, route = self.path.split("/")
        seen.add((route, body.get("id", owner)))
        if body.get("op") == "members":
            self.reply(200, {"members": [{"user_id": AGENT}, {"user_id": OWNER}]})
        elif body.get("body") == "a refused answer":
            self.reply(422, {"error": "no"})
        else:
            self.reply(200, {"ok": True, "event_id": "$question" if "extra_content" in body else "$posted"})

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
    waiting.put(task | {"user_id": OWNER, "access_tier": "owner"} | fields)
    until(lambda: ("ack", id) in seen)


def work(workspace, run, url):
    def carry(id, text, **fields):
        serve(id, **fields)
        (workspace / f"result_dir/{id}.txt").write_text(text)
        until(lambda: ("results", id) in seen and (workspace / f"task_dir/archive/{id}.txt").exists())

    guest = {"user_id": "@guest:sandbox.invalid", "access_tier": "guest"}
    for number in range(3):
        carry(f"task-pruned-{number}", "an answer")
    time.sleep(1)
    assert len(json.loads(run("prune", "--older-than", "0s", "--json"))["tasks"]) == 3
    carry("task-answered", "an old answer")
    carry("task-refused", "a refused answer")
    carry("task-review", "it is in /home/me/notes", **guest)
    until(lambda: "owner_asked" in run("tasks", "task-review", "--json"))
    serve("task-waiting")
    serve("task-guest", **guest)
    serve("task-held", task=f"look [ag2space-media: {url}/v1/media/photo name=photo.png]")
    time.sleep(1)


def keep(home, token):
    shutil.rmtree(OUTPUT, ignore_errors=True)
    for path in home.rglob("*"):
        if not path.is_file() or path.name.endswith((".key", "-shm")):
            continue
        content = path.read_bytes()
        if ".sqlite3" not in path.name:
            text = content.decode().replace(str(home), "@HOME@").replace(token, "@TOKEN@")
            if path.name == "gateway-status.json":
                text = json.dumps(json.loads(text) | {"awake": None, "writer_lock": None}) + "\n"
            if path.name == "gateway-bridge.lock":
                continue
            content = text.encode()
        copy = OUTPUT / path.relative_to(home)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(content)


def main(binary):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Gateway)
    server.handle_error = lambda *_: None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/relay"
    token = f"{url}|made-up-{secrets.token_hex(8)}"
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch).resolve()
        environment = {"HOME": home, "TZ": "UTC", "SUTANDO_SUPERVISED": "1"}

        def run(*arguments, input=None):
            return subprocess.check_output([binary, *arguments], env=environment, input=input, text=True)

        run("setup", input=token)
        with open(home / ".config/remote-gateway-bridge/default.env", "a") as config:
            config.write("# Added by hand.\nREMOTE_TASK_PROVIDER=from-the-config-file\n")
        bridge = subprocess.Popen([binary], env=environment)
        try:
            work(home / ".ag2-sparrow", run, url)
        finally:
            # A stop would give the held task up and publish it.
            bridge.kill()
            bridge.wait()
        keep(home, token)


main(*sys.argv[1:])
