"""The calls that look at files and at a real tmux, bad arguments, and the manual's example."""

import doctest
import fcntl
import json
import os
import subprocess
import tempfile
import time
import unittest
from pathlib import Path
from typing import Any, get_type_hints
from unittest import mock

import gateway_classifier as gc
from gateway_classifier import types


class Probes(unittest.TestCase):
    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.root = Path(directory.name)

    def test_a_bridge_is_alive_while_it_holds_its_lock(self) -> None:
        status, now = self.root / "gateway-status.json", time.time()
        self.assertEqual(gc.check_gateway(status)["reason"], "missing")
        with open(self.root / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            named = {"file": "lock", "inode": os.fstat(lock.fileno()).st_ino}
            status.write_text(json.dumps({"connected": True, "ts": now, "last_ok_ts": now, "writer_lock": named}))
            self.assertEqual(gc.check_gateway(status)["verdict"], "alive")
        self.assertEqual(gc.check_gateway(status)["action"], "restart")

    def test_conditions_are_a_list_of_codes(self) -> None:
        record = {"connected": True, "ts": 9, "last_ok_ts": 9, "conditions": [{"code": "task_overdue"}]}
        found = gc.classify_gateway(json.dumps(record), 10)
        self.assertEqual((found["verdict"], found["conditions"]), ("alive", ["task_overdue"]))

    @mock.patch.dict(os.environ, SUTANDO_HOST_LABEL="box", SUTANDO_TMUX_SOCKET="")
    def test_the_heartbeat_file_names_the_socket(self) -> None:
        file = gc.heartbeat_file(self.root)
        self.assertEqual(file, self.root / "state/cores/box.alive")
        self.assertIsNone(gc.read_mtime(file))
        file.parent.mkdir(parents=True)
        file.write_text('{"socket": "/srv/My App/s"}')
        self.assertEqual(gc.find_socket(file), {"socket": "/srv/My App/s", "source": "heartbeat"})
        os.utime(file, (0, 1000.5))
        self.assertEqual(gc.read_mtime(file), 1000.5)
        self.assertEqual(gc.read_mtime(file / "below"), "unreadable")

    def test_a_real_tmux(self) -> None:
        socket = str(self.root / "socket")
        subprocess.run(["tmux", "-S", socket, "-f", os.devnull, "new-session", "-d", "-s", "core", "cat"], check=True)
        self.addCleanup(subprocess.run, ["tmux", "-S", socket, "kill-server"])
        tmux = gc.Tmux(socket)
        self.assertEqual(tmux.session("core"), {"verdict": "present", "reason": "found", "stderr": ""})
        self.assertEqual([tmux.pane(id)["verdict"] for id in ("%0", "%1")], ["present", "absent"])
        self.assertEqual([tmux.spawned(name)["verdict"] for name in ("core", "co")], ["started", "died"])
        self.assertEqual([tmux.capture(name) is None for name in ("core", "co")], [False, True])
        self.assertEqual(tmux.agents([{"id": "a", "pane_id": "%0"}]), {"a": {"liveness": "alive", "state": None}})
        self.assertEqual(gc.Tmux(socket, timeout=0).session("core")["reason"], "timeout")
        self.assertEqual(gc.Tmux(socket, binary=self.root / "none").session("core")["reason"], "cannot_run")
        self.assertIn("empty", gc.Tmux("", binary="false").session("core")["stderr"])

    def test_a_codex_core_is_observed_until_its_pane_dies(self) -> None:
        socket = str(self.root / "socket")

        def tmux(*args: str) -> None:
            subprocess.run(["tmux", "-u", "-S", socket, "-f", os.devnull, *args], check=True)

        def wait_for(rule: str) -> None:
            supervisor = gc.Supervisor()
            for _ in range(3000):
                supervisor.tick(**gc.Tmux(socket).observe("core"), status=None, gateway_up=True, now=0)
                if (found := supervisor.explain()) and found["rule"] == rule:
                    return
                time.sleep(0.02)
            self.fail(found)

        # It is a refused turn only if the suggestion is seen to be dim.
        tmux("new-session", "-d", "-s", "core", r"printf '■ /usage-credits\n› \033[2mhi\033[0m\no3 · x\n'; head -1")
        self.addCleanup(tmux, "kill-server")
        tmux("set-option", "-g", "remain-on-exit", "on", ";", "set-environment", "SUTANDO_CORE_RUNTIME", "codex")
        wait_for("refused-turn")
        tmux("send-keys", "Enter")
        wait_for("pane-dead")

    def test_the_agents_own_signs_outrank_its_screen(self) -> None:
        socket = str(self.root / "socket")
        (self.root / "codex").symlink_to("/bin/cat")
        script = rf"printf '\033]2;Action Required\007? for shortcuts'; exec {self.root}/codex"
        subprocess.run(["tmux", "-S", socket, "-f", os.devnull, "new-session", "-d", "-s", "core", script], check=True)
        self.addCleanup(subprocess.run, ["tmux", "-S", socket, "kill-server"])
        for _ in range(3000):
            if (seen := gc.Tmux(socket).observe("core"))["signs"]["activity"]:
                break
            time.sleep(0.02)
        self.assertEqual(set(seen["signs"]), set(get_type_hints(types.Signs)))
        supervisor = gc.Supervisor(1)
        report = supervisor.tick(**seen, status=None, gateway_up=True, now=0)
        self.assertEqual((seen["runtime"], report["state"]), ("codex", "blocked-human"))
        seen["signs"] = {"program": "agent", "last_turn": {"failed": {"cause": "login", "text": "No."}}}
        report = supervisor.tick(**seen, status=None, gateway_up=True, now=0)
        self.assertEqual((report["state"], report["prompt"]), ("logged-out", "No."))

    def test_a_blocked_core_gets_a_card(self) -> None:
        supervisor, cards = gc.Supervisor(1), gc.Cards(self.root, "core", seat="Beds")
        self.assertIsNone(supervisor.explain())
        for pane, status in [("Esc to cancel", "pending"), ("? for shortcuts", "resolved")]:
            supervisor.tick(session="present", pane=pane, status=None, gateway_up=True, now=0)
            cards.update(supervisor)
            [file] = self.root.glob("hitl/requirements/*.json")
            card = json.loads(file.read_text())["requirement"]
            self.assertEqual((card["status"], card["device"]["name"]), (status, "Beds"))
        self.assertEqual(set(supervisor.explain() or {}), set(get_type_hints(types.Explanation)))
        supervisor.tick(session="present", pane="Esc to cancel", status=None, gateway_up=True, now=0)
        self.assertRaisesRegex(OSError, "cannot lock", gc.Cards(file, "core").update, supervisor)

    @mock.patch.dict(os.environ, SUTANDO_APP_SUPPORT="")
    def test_the_primary_lane_has_the_status_file(self) -> None:
        self.assertEqual(gc.gateway_status_file(self.root), self.root / "gateway-status.json")
        lanes = {"schema_version": 1, "connections": [{"instance": "west", "primary": True}]}
        (self.root / "connections.json").write_text(json.dumps(lanes))
        self.assertEqual(gc.gateway_status_file(self.root), self.root / "gateway-status.west.json")

    def test_a_signal_is_never_absence(self) -> None:
        verdicts = [gc.classify_tmux_exit(code, b"no server running on /s")["verdict"] for code in (1, -9)]
        self.assertEqual(verdicts, ["absent", "unknown"])

    def test_bad_arguments_are_refused_with_the_cause(self) -> None:
        loose: Any = gc
        tmux = gc.Tmux(self.root / "socket")
        self.assertRaisesRegex(ValueError, "finite", gc.classify_gateway, "{}", float("nan"))
        self.assertRaisesRegex(TypeError, "str or bytes", loose.classify_gateway, {"connected": True}, 0)
        self.assertRaisesRegex(ValueError, "pane_id", loose.classify_agents, [{"id": "a"}])
        self.assertRaisesRegex(
            ValueError, "present", loose.watcher_tick, None, session="", beat="live", held=None, now=0
        )
        self.assertRaisesRegex(ValueError, "session name", tmux.session, "a.b")
        self.assertRaisesRegex(ValueError, "pane id", tmux.pane, "sdk")
        self.assertRaisesRegex(ValueError, "negative", tmux.spawned, "core", -1)

    def test_answers_have_the_keys_that_their_types_promise(self) -> None:
        for shape, answer in [
            (types.Assessment, gc.classify_gateway("", 0)),
            (types.Socket, gc.resolve_socket(None, None, None, 0)),
            (types.Probe, gc.classify_tmux_exit(0, "")),
            (types.Spawn, gc.Tmux(self.root / "socket").spawned("core", 0)),
            (types.Observation, gc.Tmux(self.root / "socket").observe("core")),
            (types.Agent, gc.classify_agents([{"id": "a", "pane_id": ""}])["a"]),
            (types.WatcherStep, gc.watcher_tick(None, session="present", beat="live", held=None, now=0)),
            (types.Report, gc.Supervisor().tick(session="absent", pane=None, status=None, gateway_up=True, now=0)),
        ]:
            self.assertEqual(set(answer), set(get_type_hints(shape)))

    def test_the_manuals_example(self) -> None:
        manual = Path(__file__).parents[3] / "docs" / "integrate" / "liveness.md"
        example = manual.read_text(encoding="utf-8").split("```pycon\n")[1].split("```")[0]
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.root)
        outcome = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(example, {}, manual.name, None, 0))
        self.assertEqual(outcome.failed, 0)
        self.assertGreater(outcome.attempted, 0)
