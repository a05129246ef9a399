"""Scratch homes in which the agents start signed in, with made-up keys, and talk to the scripted model.

`claude` and `codex` each fill `home`, and give the agent's environment.
"""

import contextlib
import json
import subprocess
import sys
import time
from pathlib import Path


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


@contextlib.contextmanager
def model(logs, script):
    """Runs the scripted model, and gives its URL. `script` has the steps for each thing that a person may say."""
    write(logs / "script.json", script)
    with subprocess.Popen([sys.executable, Path(__file__).with_name("scripted_model.py"), logs]) as process:
        try:
            while not (port := "".join(file.read_text() for file in logs.glob("port")).strip()):
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def claude(home, work, url):
    trusted = {str(work): {"hasTrustDialogAccepted": True}}
    write(home / ".claude.json", {"hasCompletedOnboarding": True, "theme": "dark", "projects": trusted})
    # Only a subscription has the limits of a plan.
    login = {
        "accessToken": "made-up",
        "refreshToken": None,
        "expiresAt": int(time.time() + 86400) * 1000,
        "scopes": ["user:inference", "user:profile"],
        "subscriptionType": "max",
    }
    write(home / ".claude/.credentials.json", {"claudeAiOauth": login})
    return {
        "ANTHROPIC_BASE_URL": url,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "CLAUDE_CODE_TMPDIR": str(home),
    }


def codex(home, work, url):
    config = f"""
        model_provider = "scripted"
        check_for_update_on_startup = false
        cli_auth_credentials_store = "file"
        chatgpt_base_url = "{url}"
        analytics.enabled = false
        projects."{work}".trust_level = "trusted"

        [model_providers.scripted]
        name = "scripted"
        base_url = "{url}/v1"
        wire_api = "responses"
        requires_openai_auth = true
        request_max_retries = 0
        stream_max_retries = 0
    """
    write(home / ".codex/config.toml", config)
    write(home / ".codex/auth.json", {"auth_mode": "apikey", "OPENAI_API_KEY": "made-up"})
    write(work / ".git/HEAD", "ref: refs/heads/main\n")
    return {}
