"""Draws the README's picture from a run of `try` with the real Claude Code, on the scripted model.

usage: picture.py BRIDGE SVG
"""

import html
import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import homes

COLUMNS = 100
# What the person types, and what the model does about it.
SCRIPT = {
    "Clear out the old logs.": "{{bash rm build.log test.log}}{{say I removed build.log and test.log.}}",
    "1": "",
    "/offline": "",
    "/online": "",
    "/revoke": "",
}
COLOURS = {"$": "#8b949e", "you>": "#79c0ff", "*": "#e3b341", "agent": "#e6edf3"}


def converse(bridge: str, root: Path) -> str:
    home, work, logs = root / "home", root / "home/project", root / "model"
    for name in ("build.log", "test.log"):
        homes.write(work / name, "")
    with homes.model(logs, {said: steps for said, steps in SCRIPT.items() if steps}) as url:
        env = {"PATH": os.environ["PATH"], "HOME": str(home), **homes.claude(home, work, url)}
        command = [bridge, "try", "--acp", "claude"]
        said = subprocess.check_output(command, input="\n".join(SCRIPT), text=True, cwd=work, env=env, timeout=180)
    if any(work.glob("*.log")):
        sys.exit(f"the approved command did not run:\n{said}")
    return "$ remote-gateway-bridge try --acp claude\n" + said.replace(str(home), "~")


def draw(transcript: str) -> str:
    rows: list[str] = []
    colour = ""
    for line in transcript.splitlines():
        colour = next((COLOURS[start] for start in COLOURS if line.startswith(start)), colour)
        for part in textwrap.wrap(line, COLUMNS, subsequent_indent="  "):
            y = 28 + 19 * len(rows)
            rows.append(f'<text x="16" y="{y}" fill="{colour}" xml:space="preserve">{html.escape(part)}</text>')
    size = f'width="{32 + 8 * COLUMNS}" height="{24 + 19 * len(rows)}"'
    font = 'font-family="ui-monospace, Menlo, monospace" font-size="13"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>\n<rect {size} rx="8" fill="#0d1117"/>'
    return "\n".join([head, *rows, "</svg>\n"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        Path(sys.argv[2]).write_text(draw(converse(sys.argv[1], Path(scratch).resolve())))
