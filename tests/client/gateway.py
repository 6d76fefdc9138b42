"""A reverse proxy that injects scripted failures."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2


def drop_response(forward):
    forward()


def respond_busy(forward):
    problem = {"title": "Busy", "status": 503, "code": "busy", "detail": "Too many calls are waiting."}
    return httpx2.Response(503, json=problem)


def forward_request(forward):
    return forward()


@contextmanager
def start_gateway(url, *script):
    """Yield the proxy's URL. Each step handles one request other than GET, and returns a response or None to close."""
    steps = iter(script)

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            return httpx2.request(
                self.command,
                url + self.path,
                headers=self.headers.items(),
                content=self.body,
                timeout=120,
                trust_env=False,
            )

        def do_GET(self, step=forward_request):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if response := step(self.forward):
                self.send_response(response.status_code)
                if "Retry-After" in response.headers:
                    self.send_header("Retry-After", response.headers["Retry-After"])
                self.end_headers()
                self.wfile.write(response.content)

        def do_POST(self):
            self.do_GET(next(steps, forward_request))

        do_PATCH = do_PUT = do_DELETE = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()
