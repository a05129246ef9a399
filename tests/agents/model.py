"""A scripted model on loopback, which speaks Anthropic's Messages and OpenAI's Responses.

The newest prompt picks the reply: "fail WORD" gives ERRORS[WORD], "make a file" runs a command that needs approval,
"stream slowly" does not end, and anything else gets ANSWER.
"""

import itertools
import json
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ANSWER = "The beds are ready."
COMMAND = "touch seeds.txt && chmod 600 seeds.txt"
# The status, Anthropic's type, OpenAI's type and the message.
ERRORS = {
    "expired": (401, "authentication_error", "token_expired", "OAuth token has expired."),
    "limit": (429, "rate_limit_error", "usage_limit_reached", "This would exceed your account's limit."),
    "overload": (529, "overloaded_error", "server_error", "Overloaded"),
    "strangely": (400, "invalid_request_error", "garden_closed", "The garden is closed to you."),
}


def start():
    """Serves in the background, and gives the base URL."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def newest_prompt(request):
    """Empty once a tool has answered it."""
    prompt = ""
    for item in request.get("messages") or request.get("input") or []:
        if item.get("type", "").endswith("_output"):
            prompt = ""
        elif item.get("role") == "user":
            content = item["content"]
            for part in [{"text": content}] if isinstance(content, str) else content:
                if part.get("type") == "tool_result":
                    prompt = ""
                # The agents add notes of their own, in angle brackets.
                elif not part.get("text", "<").lstrip().startswith("<"):
                    prompt = part["text"].strip()
    return prompt


def pieces(prompt):
    if prompt != "stream slowly":
        yield ANSWER
        return
    for row in itertools.count():
        yield f"Row {row} holds beans.\n\n"
        time.sleep(0.4)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.reply(404, {})

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        speak = {"messages": self.anthropic, "responses": self.openai}.get(self.path.split("?")[0].split("/")[-1])
        if not speak:
            return self.reply(404, {})
        request = json.loads(body)
        # A request with no tools is on the side, as for a title.
        prompt = newest_prompt(request) if request.get("tools") or speak == self.openai else ""
        if prompt.startswith("fail "):
            return self.fail(prompt.split()[1], speak == self.openai)
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        try:
            speak(prompt, request["model"], uuid.uuid4().hex)
        except OSError:
            pass  # The turn was interrupted.

    def reply(self, status, body, headers=()):
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in [("content-type", "application/json"), ("content-length", len(data)), *headers]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def fail(self, word, is_openai):
        status, anthropic_type, openai_type, message = ERRORS[word]
        reset = int(time.time()) + 3 * 3600
        error = {"type": anthropic_type, "message": message}
        if is_openai:
            error.update(type=openai_type, code=openai_type, plan_type="plus", resets_at=reset)
        limit = {"status": "rejected", "reset": reset, "representative-claim": "five_hour"} if word == "limit" else {}
        headers = [(f"anthropic-ratelimit-unified-{name}", value) for name, value in limit.items()]
        self.reply(status, {"type": "error", "error": error}, headers)

    def event(self, kind, **data):
        self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n".encode())

    def anthropic(self, prompt, model, id):
        usage = {"input_tokens": 9, "output_tokens": 9}
        message = {"id": f"msg_{id}", "type": "message", "role": "assistant", "model": model, "usage": usage}
        self.event("message_start", message={**message, "content": []})
        if prompt == "make a file":
            block, stop = {"type": "tool_use", "id": f"toolu_{id}", "name": "Bash", "input": {}}, "tool_use"
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps({"command": COMMAND})}]
        else:
            block, stop = {"type": "text", "text": ""}, "end_turn"
            deltas = ({"type": "text_delta", "text": piece} for piece in pieces(prompt))
        self.event("content_block_start", index=0, content_block=block)
        for delta in deltas:
            self.event("content_block_delta", index=0, delta=delta)
        self.event("content_block_stop", index=0)
        self.event("message_delta", delta={"stop_reason": stop}, usage=usage)
        self.event("message_stop")

    def openai(self, prompt, _model, id):
        self.event("response.created", response={"id": f"resp_{id}"})
        if prompt == "make a file":
            call = {"cmd": COMMAND, "sandbox_permissions": "require_escalated", "justification": "May I?"}
            item = {"type": "function_call", "call_id": id, "name": "exec_command", "arguments": json.dumps(call)}
        else:
            item = {"type": "message", "role": "assistant", "id": f"msg_{id}", "content": []}
            self.event("response.output_item.added", item=item)
            for piece in pieces(prompt):
                self.event("response.output_text.delta", delta=piece)
            item["content"] = [{"type": "output_text", "text": ANSWER}]
        self.event("response.output_item.done", item=item)
        usage = {"input_tokens": 9, "output_tokens": 9, "total_tokens": 18}
        self.event("response.completed", response={"id": f"resp_{id}", "usage": usage})
