"""Strict mocks of six model providers, on one loopback port.

Each mock checks a request against its official SDK's types and the service's known rules, and streams a reply in that
service's manner. A comment gives the source of each rule: `owner/repository N` is an issue on GitHub, and pi-ai is
npm's `@earendil-works/pi-ai`.

`POST /api/script` queues replies, each a list of `[tool, arguments]`. With none queued, a mock answers in words.
`GET /api/requests` lists what was asked, with each refusal.
"""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import import_module

from rules import Refusal, Reply

KEY = "strict-0123456789abcdefghij"

# A module is imported by its first request, because each SDK takes a second or so to load.
ROUTES = {
    "/openai/v1/responses": ("responses", "OpenAI"),
    "/anthropic/v1/messages": ("messages", "Anthropic"),
    "/gemini/v1beta/openai/chat/completions": ("chat", "Gemini"),
    "/deepseek/v1/chat/completions": ("chat", "DeepSeek"),
    "/groq/openai/v1/chat/completions": ("chat", "Groq"),
    "/mistral/v1/chat/completions": ("chat", "Mistral"),
}

script = []
requests = []


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send(200, json.dumps(requests))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path == "/api/script":
            script.extend(body)
            return self.send(200, "{}")
        if self.path not in ROUTES:
            return self.send(404, json.dumps({"error": {"message": f"No mock serves {self.path}"}}))
        module, name = ROUTES[self.path]
        mock = getattr(import_module(module), name)()
        record = {"provider": name.lower(), "body": body, "refusal": None, "tokens": len(json.dumps(body)) // 4}
        requests.append(record)
        try:
            if not mock.is_authorized(self.headers, KEY):
                raise Refusal("The API key or a required header is missing or wrong", 401)
            mock.check(body)
        except Refusal as refusal:
            record["refusal"] = refusal.message
            return self.send(refusal.status, json.dumps(mock.error(refusal)))
        reply = Reply(name.lower(), len(requests), script.pop(0) if script else [], record["tokens"])
        self.send(200, "".join(mock.stream(body, reply)), "text/event-stream")

    def send(self, status, text, media_type="application/json"):
        self.send_response(status)
        self.send_header("content-type", media_type)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


server = HTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(f"listening on http://127.0.0.1:{server.server_port}/?token={KEY}", flush=True)
# The mocks end with the program that started them, which closes this input.
sys.stdin.read()
