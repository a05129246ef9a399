"""Every recorded case, through the installed wheel."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

import gateway_classifier as gc

VECTORS = Path(__file__).parents[3] / "tests" / "vectors"


def cases(file: str) -> Any:
    return json.loads((VECTORS / file).read_text(encoding="utf-8"))["cases"]


def run_socket(case: Any) -> Any:
    socket = gc.resolve_socket(case["env"], case["mtime"], case["record"], case["now"])
    return {"heartbeat": gc.classify_heartbeat(case["mtime"], case["now"]), **socket}


def run_watcher(case: Any) -> Any:
    evidence, decisions = None, []
    for tick in case["ticks"]:
        step = gc.watcher_tick(evidence, period=case["period"], **tick)
        evidence = json.loads(json.dumps(step["evidence"]))
        decisions.append(step["verdict"])
    return decisions


def run_supervisor(case: Any) -> Any:
    supervisor = gc.Supervisor(case["stable"])
    reports = [supervisor.tick(**tick) for tick in case["ticks"]]
    return [{"state": report["state"], "kind": report["kind"], "prompt": report["prompt"]} for report in reports]


RULES = {
    "socket": run_socket,
    "agents": lambda case: gc.classify_agents(case["rows"]),
    "watcher-beat": lambda case: gc.watcher_beat(case["mtime"], case["now"]),
    "watcher": run_watcher,
    "supervisor": run_supervisor,
}


class Vectors(unittest.TestCase):
    def test_liveness(self) -> None:
        all_cases = cases("liveness.json")
        self.assertEqual({case["rule"] for case in all_cases}, set(RULES))
        for case in all_cases:
            with self.subTest(case["name"]):
                self.assertEqual(RULES[case["rule"]](case), case["expect"])

    def test_screens(self) -> None:
        all_cases = cases("screens.json") + cases("real-screens.json")
        self.assertEqual(len(all_cases), 52 + 203)
        for case in all_cases:
            with self.subTest(case["name"]):
                said, supervisor = case["core_status"], gc.Supervisor()
                status = said and json.dumps({"status": said["status"], "ts": 1000 - said["age_s"]})
                for frame in case["frames"] * 2:
                    report = supervisor.tick(
                        session="present", pane=frame, status=status, gateway_up=True, now=1000, runtime=case["runtime"]
                    )
                states = case["expect"]["state"]
                self.assertIn(report["state"], states if isinstance(states, list) else [states])
                self.assertEqual(report["kind"], case.get("true_kind", case["expect"].get("kind", report["kind"])))

    def test_gateway_verdicts_are_the_recorded_ones_and_the_commands(self) -> None:
        differences = 0
        with tempfile.NamedTemporaryFile() as file:
            for case in cases("verdicts.json"):
                with self.subTest(case["name"]):
                    record, now = case["record"], case["now"]
                    Path(file.name).write_bytes(record.encode())
                    found = gc.check_gateway(file.name, now)
                    not_json = case.get("lenient_json", False) and ("NaN" in record or "Infinity" in record)
                    differences += not_json
                    self.assertEqual(found["verdict"], "unknown" if not_json else case["expect"])
                    self.assertEqual(gc.classify_gateway(record, now), found)
                    self.assertEqual(gc.classify_gateway(record.encode(), now), found)
                    command = [os.environ["INPUT_WATCH"], "gateway", file.name, "--now", str(now)]
                    printed = subprocess.run(command, capture_output=True, check=False).stdout
                    self.assertEqual(json.loads(printed), found)
        self.assertEqual(differences, 5)
