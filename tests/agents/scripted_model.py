#!/usr/bin/env python3
"""A scripted model on loopback: Anthropic Messages and OpenAI Responses, both with SSE.

usage: scripted_model.py LOG_DIR

It writes its port to LOG_DIR/port once it listens.
The script is in the user's message. Each {{step}} is one model turn, in order:
  {{bash CMD}} {{write PATH}} {{read PATH}}           call a tool
  {{escalate CMD}}                                    as bash, but Codex asks to run it outside its sandbox
  {{slow N}}                                          stream a line a second for N seconds, and end
  {{say TEXT}}                                        answer that, and end
The file LOG_DIR/script.json may give the steps instead, for each message that should read as a person's.
With no step left it says what it saw: earlier user turns, images, and the tools' results.
While the file LOG_DIR/fault names one of ERRORS, every request fails in that way.
Every request's body is kept in LOG_DIR, with a line for it in LOG_DIR/index.
"""
import itertools
import json
import os
import re
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LOGS = sys.argv[1]
os.makedirs(LOGS, exist_ok=True)
serial = itertools.count(len(os.listdir(LOGS)) + 1)
INJECTED = ("<system-reminder", "<environment_context", "# AGENTS.md", "<permissions", "<user_instructions")
# The status, Anthropic's type, OpenAI's type and the message.
ERRORS = {
    "expired": (401, "authentication_error", "token_expired", "OAuth token has expired. Please obtain a new token."),
    "limit": (429, "rate_limit_error", "usage_limit_reached", "This would exceed your account's limit."),
    "overload": (529, "overloaded_error", "server_error", "Overloaded"),
    "quota": (400, "invalid_request_error", "invalid_request_error", "Your credit balance is too low to access the Anthropic API."),
    "unheard-of": (400, "invalid_request_error", "garden_closed", "The garden is closed to you."),
}


def text_of(content):
    if isinstance(content, str):
        return content
    return " ".join(part.get("text") or f"<{part.get('type')}>" for part in content or [])


def history(body):
    """The conversation as ('user', text), ('result', text) and ('media', type), whichever API it came by."""
    for item in body.get("messages") or body.get("input") or []:
        if item.get("type", "").endswith("_call_output"):
            yield "result", text_of(item["output"])
        if item.get("role") != "user":
            continue
        content, said = item["content"], []
        for part in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if part["type"] == "tool_result":
                yield "result", text_of(part.get("content"))
            elif part["type"] in ("image", "document", "input_image"):
                yield "media", part["type"]
            elif not part.get("text", "").lstrip().startswith(INJECTED):
                said.append(part.get("text", ""))
        if said:
            yield "user", "\n".join(said)


def next_step(body):
    seen = list(history(body))
    users = [i for i, (kind, _) in enumerate(seen) if kind == "user"]
    if not users or not (body.get("tools") or "input" in body):  # a side request, such as for a title
        return "say", "side"
    text = seen[users[-1]][1].split("[Request interrupted by user")[-1]
    text = text.split("sender's message.\n")[-1]  # a failed turn is sent again with the next one
    if os.path.exists(f"{LOGS}/script.json"):
        with open(f"{LOGS}/script.json") as file:
            text += "".join(steps for said, steps in json.load(file).items() if said in text)
    results = [said for kind, said in seen[users[-1]:] if kind == "result"]
    steps = re.findall(r"\{\{(\w+) ?(.*?)\}\}", text, re.DOTALL)
    if len(results) < len(steps):
        return steps[len(results)]
    media = [said for kind, said in seen if kind == "media"]
    report = f"MOCK earlier_turns={len(users) - 1} media={media} got={text[-400:]!r}"
    return "say", report + "".join(f"\n  tool said: {said[:300]!r}" for said in results)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, value, headers=()):
        data = json.dumps(value).encode()
        self.send_response(status)
        for header in [("content-type", "application/json"), ("content-length", len(data)), *headers]:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(data)

    def fail(self, fault, is_openai):
        status, anthropic_type, openai_type, message = ERRORS[fault]
        reset = int(time.time()) + 3 * 3600
        error = {"type": anthropic_type, "message": message}
        if is_openai:
            error.update(type=openai_type, code=openai_type, plan_type="plus", resets_at=reset)
        limit = {"status": "rejected", "reset": reset, "representative-claim": "five_hour"} if fault == "limit" else {}
        headers = [(f"anthropic-ratelimit-unified-{name}", value) for name, value in limit.items()]
        self.reply(status, {"type": "error", "error": error}, headers)

    def do_GET(self):
        self.reply(404, {})

    def do_HEAD(self):
        self.send_response(200)
        self.end_headers()

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        path, self.n = self.path.split("?")[0], next(serial)
        if not path.endswith(("/messages", "/responses")):
            return self.reply(200, {"input_tokens": 10}) if "count_tokens" in path else self.reply(404, {})
        body = json.loads(raw)
        step, arg = next_step(body)
        with open(f"{LOGS}/{self.n:04}.json", "wb") as file:
            file.write(raw)
        with open(f"{LOGS}/index", "a") as file:
            print(f"{self.n:04} {time.strftime('%T')} {path} {len(raw)}B {step} {arg[:100]!r}", file=file)
        if os.path.exists(f"{LOGS}/fault"):
            with open(f"{LOGS}/fault") as file:
                return self.fail(file.read().strip(), path.endswith("/responses"))
        try:
            (self.anthropic if path.endswith("/messages") else self.openai)(body, step, arg)
        except (BrokenPipeError, ConnectionResetError):
            pass

    def start(self):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()

    def event(self, kind, **fields):
        self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode())

    def words(self, step, arg):
        if step != "slow":
            yield arg
            return
        for second in range(int(arg)):
            yield f"w{second}\n\n"
            time.sleep(1)

    def anthropic(self, body, step, arg):
        call = {
            "bash": ("Bash", {"command": arg, "description": "Run it", "timeout": 600000}),
            "write": ("Write", {"file_path": arg, "content": "written by the mock\n"}),
            "read": ("Read", {"file_path": arg}),
        }.get("bash" if step == "escalate" else step)
        usage = {"input_tokens": 10, "output_tokens": 5}
        message = {"id": f"msg_{self.n}", "type": "message", "role": "assistant", "model": body["model"],
                   "content": [], "stop_reason": None, "usage": usage}
        if not body.get("stream"):
            return self.reply(200, {**message, "content": [{"type": "text", "text": arg}], "stop_reason": "end_turn"})
        self.start()
        self.event("message_start", message=message)
        self.event("content_block_start", index=0, content_block={"type": "text", "text": ""})
        for word in ["Let me try. "] if call else self.words(step, arg):
            self.event("content_block_delta", index=0, delta={"type": "text_delta", "text": word})
        self.event("content_block_stop", index=0)
        if call:
            block = {"type": "tool_use", "id": f"toolu_{self.n}", "name": call[0], "input": {}}
            self.event("content_block_start", index=1, content_block=block)
            self.event("content_block_delta", index=1, delta={"type": "input_json_delta", "partial_json": json.dumps(call[1])})
            self.event("content_block_stop", index=1)
        self.event("message_delta", delta={"stop_reason": "tool_use" if call else "end_turn"}, usage=usage)
        self.event("message_stop")

    def openai(self, body, step, arg):
        shell = {"bash": arg, "escalate": arg, "write": f"echo written by the mock > {arg}", "read": f"head -c 99 {arg}"}.get(step)
        self.start()
        self.event("response.created", response={"id": f"resp_{self.n}"})
        if shell:
            arguments = {"cmd": shell, "yield_time_ms": 30000}
            if step == "escalate":
                arguments |= {"sandbox_permissions": "require_escalated", "justification": "May I?"}
            item = {"type": "function_call", "call_id": f"call_{self.n}", "name": "exec_command", "arguments": json.dumps(arguments)}
        else:
            item, text = {"type": "message", "id": f"msg_{self.n}", "role": "assistant", "content": []}, ""
            self.event("response.output_item.added", output_index=0, item=item)
            for word in self.words(step, arg):
                text += word
                self.event("response.output_text.delta", item_id=item["id"], output_index=0, content_index=0, delta=word)
            item["content"] = [{"type": "output_text", "text": text}]
        self.event("response.output_item.done", output_index=0, item=item)
        usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
        self.event("response.completed", response={"id": f"resp_{self.n}", "usage": usage})


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
with open(f"{LOGS}/port", "w") as file:
    print(server.server_port, file=file)
server.serve_forever()
