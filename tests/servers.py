"""Running `eigenpack serve` in a process of its own, on a free port of the loopback address."""

import re
import subprocess
import sys
from contextlib import contextmanager

import requests


class Server:
    def __init__(self, process, url):
        self.process, self.url, self.session = process, url, requests.Session()
        self.session.trust_env = False

    def get(self, path, **options):
        return self.session.get(self.url + path, **options)

    def post(self, path, body=None, **options):
        return self.session.post(f"{self.url}/collections/{path}", json=body, **options)

    def ask(self, path, **body):
        answer = self.post(path, body)
        assert answer.status_code == 200, answer.text
        return answer.json()


@contextmanager
def serving(log, *words):
    """By the end, the server must have stopped cleanly, and logged no traceback."""
    command = [sys.executable, "-m", "eigenpack", "serve", *map(str, words), "--port", "0"]
    with open(log, "w") as stream, subprocess.Popen(command, stderr=stream) as process:
        try:
            while not (found := re.search(r"http://\S+:\d+", log.read_text())):
                try:
                    process.wait(0.05)
                except subprocess.TimeoutExpired:
                    continue
                raise AssertionError(log.read_text())
            yield Server(process, found[0])
        finally:
            process.terminate()
    assert process.returncode == 0
    assert "Traceback" not in log.read_text(), log.read_text()
