"""Takes the real agents through each state under tmux, and checks input-watch. `.ci/real-agents` runs this.

usage: input_watch.py INPUT_WATCH [RUN...]
"""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import homes

INPUT_WATCH = sys.argv[1]
SESSION = "sutando-core"
PATIENCE_S = 120
# Each core-status.json that the agent is watched beside: its status, and its age in seconds.
STATUSES = {"fresh": ("running", 0), "stale": ("running", 700), "idle": ("idle", 700)}
SCRIPT = {
    "hello": "{{say The beds are ready.}}",
    "stream slowly": "{{slow 600}}",
    "make a file": "{{escalate touch seeds.txt && chmod 600 seeds.txt}}",
}
RUNS = {
    "claude": (homes.claude, "claude --permission-mode default"),
    "codex": (homes.codex, "codex"),
    "codex-no-daemon": (homes.codex, "codex --no-daemon"),
}


def output(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=False, **options).stdout


class Core:
    """An agent under a launcher's shell, and a watcher for each of STATUSES."""

    def __init__(self, root, fill_home, command, url):
        self.root, self.runtime = root, command.split()[0]
        self.where = ["--socket", root / "tmux", "--no-gateway"]
        self.may_be_restarted = False
        home, work = root / "home", root / "work"
        work.mkdir()
        environment = {**os.environ, "HOME": str(home), "SHELL": "/bin/sh", **fill_home(home, work, url)}
        print(f"== {command}: {output(self.runtime, '--version', env=environment).strip()}")
        session = ["-d", "-s", SESSION, "-x", "100", "-y", "30", "-c", work, f"{command}; exec sh"]
        self.tmux("-f", os.devnull, "new-session", *session, env=environment)
        self.write_statuses()
        watch = [INPUT_WATCH, "watch", *self.where, "--interval", "0.5", "--out"]
        self.watchers = [subprocess.Popen([*watch, root / name / "state/core-supervisor.json"]) for name in STATUSES]

    def close(self):
        for watcher in self.watchers:
            watcher.terminate()
            watcher.wait()
        self.tmux("kill-server")

    def tmux(self, *args, **options):
        return output("tmux", "-u", "-S", self.root / "tmux", *args, **options)

    def screen(self, *flags):
        return self.tmux("capture-pane", "-p", *flags)

    def write_statuses(self):
        for name, (status, age) in STATUSES.items():
            homes.write(self.root / "draft", {"status": status, "ts": time.time() - age})
            (self.root / name / "state").mkdir(parents=True, exist_ok=True)
            (self.root / "draft").replace(self.root / name / "state/core-status.json")

    def watched(self):
        """The record that each watcher keeps."""
        files = {name: self.root / name / "state/core-supervisor.json" for name in STATUSES}
        return {name: json.loads(file.read_text()) for name, file in files.items() if file.exists()}

    def wait(self, what, look, expected=True):
        deadline = time.monotonic() + PATIENCE_S
        while (found := look()) != expected:
            self.write_statuses()
            dead = [record for record in self.watched().values() if record["state"] in ("hung", "crashed")]
            if dead and not self.may_be_restarted:
                sys.exit(f"{self.screen()}\n{what}: a living agent was called dead: {dead}")
            if time.monotonic() > deadline:
                sys.exit(f"{self.screen()}\n{what}:\n  expected {expected}\n  found    {found}")
            time.sleep(0.25)

    def wait_for_text(self, pattern):
        self.wait(f"the screen shows {pattern}", lambda: bool(re.search(pattern, self.screen(), re.MULTILINE)))

    def press(self, key):
        self.tmux("send-keys", key)

    def say(self, prompt):
        draft = f"^[❯›]\\s{prompt}\\s*\n─"
        self.tmux("send-keys", "-l", prompt)
        self.wait_for_text(draft)

        def is_sent():
            # A busy machine can deliver Enter with the text, which makes it a line of a paste.
            time.sleep(0.5)
            if is_typed := re.search(draft, self.screen(), re.MULTILINE):
                self.press("Enter")
            return not is_typed

        self.wait(f"{prompt} is sent", is_sent)

    def expect(self, scene, state, kind=None, *, rule, on_screen=True):
        """Waits for every watcher to say `state`, by `rule`. With `on_screen`, so must the screen alone."""

        def look():
            found = {name: (record["state"], record["kind"]) for name, record in self.watched().items()}
            once = output(INPUT_WATCH, "state", *self.where, "--workspace", self.root / "stale", "--explain")
            found["rule"] = json.loads(once)["explain"]["rule"]
            if on_screen:
                saved = output(
                    INPUT_WATCH, "state", "--screen", "-", "--runtime", self.runtime, input=self.screen("-e")
                )
                found["screen"] = json.loads(saved)["state"]
            return found

        expected = {**dict.fromkeys(STATUSES, (state, kind)), "rule": rule}
        if state == "idle-ready":
            # A core that has just said that it is running is believed.
            expected["fresh"] = ("running", None)
        if on_screen:
            expected["screen"] = state
        self.wait(scene, look, expected)
        print(f"{scene:<28} {state:<14} {rule}")

    def expect_cards(self, *kinds):
        def open_cards():
            files = (self.root / "stale/state/hitl/requirements").glob("hitl_*.json")
            cards = [json.loads(file.read_text())["requirement"] for file in files]
            return tuple(card["kind"] for card in cards if card["status"] == "pending")

        self.wait("the open cards", open_cards, kinds)

    def signal(self, number):
        """Signals the agent itself, and not the script that starts it."""
        tty = int(Path(f"/proc/{self.tmux('display', '-p', '#{pane_pid}').strip()}/stat").read_text().split()[6])
        for stat in Path("/proc").glob("[0-9]*/stat"):
            try:
                fields = stat.read_text().split()
            except OSError:
                continue
            if fields[1] == f"({self.runtime})" and int(fields[6]) == tty:
                os.kill(int(fields[0]), number)


def play(core, fault_file):
    is_claude = core.runtime == "claude"
    idle, busy, waiting, error = (
        ("record-idle", "record-busy", "record-waiting", "transcript-error")
        if is_claude
        else ("idle-footer", "title-busy", "title-waiting", "rollout-error")
    )

    def fail(fault):
        fault_file.write_text(fault)
        core.say(f"meet {fault}")

    def recover():
        fault_file.unlink()
        core.say("hello")
        core.expect("answered", "idle-ready", rule=idle)
        core.expect_cards()

    core.wait_for_text(r"\? for shortcuts")
    core.expect("started", "idle-ready", rule=idle)

    core.say("stream slowly")
    core.wait_for_text(r"w\d+$")
    core.expect("working", "running", rule=busy, on_screen=False)
    core.press("Escape")
    core.expect("interrupted", "idle-ready", rule=idle)

    core.say("make a file")
    core.expect("asked for approval", "blocked-human", "permission", rule=waiting)
    core.expect_cards("core-blocked")
    core.press("Escape")
    core.expect("denied", "idle-ready", rule=idle)
    core.expect_cards()

    fail("overload")
    core.wait_for_text("(Error:|status) 529")
    core.expect("overloaded", "idle-ready", rule=idle)

    fail("unheard-of")
    core.expect("refused in new words", "blocked-human", "turn-rejected", rule=error)
    recover()

    fail("expired")
    core.expect("lost its login", "logged-out", "login", rule=error)
    core.expect_cards("auth")
    recover()

    fail("limit")
    if is_claude:
        core.expect("waits out a limit", "blocked-human", "usage-limit", rule="dialog")
        core.press("Escape")
    core.expect("over its limit", "blocked-human", "turn-rejected", rule=error)
    core.expect_cards("core-blocked")
    recover()

    core.may_be_restarted = True
    core.signal(signal.SIGSTOP)
    core.expect("frozen", "hung", rule="process-stopped", on_screen=False)
    core.signal(signal.SIGCONT)
    core.expect("thawed", "idle-ready", rule=idle)
    core.signal(signal.SIGKILL)
    core.expect("killed", "crashed", rule="process-gone", on_screen=False)


def main():
    addressed = {line.split()[0] for line in output("ip", "-brief", "address", "show", "up").splitlines()}
    if addressed != {"lo"}:
        sys.exit("the agents may run only where loopback is the whole network: use .ci/real-agents")
    for name in sys.argv[2:] or RUNS:
        # Codex's server may still write there, until the namespace ends.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as root, homes.model(Path(root, "model"), SCRIPT) as url:
            core = Core(Path(root), *RUNS[name], url)
            try:
                play(core, Path(root, "model/fault"))
            finally:
                core.close()


main()
