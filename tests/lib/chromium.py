"""Headless Chromium, driven through its DevTools protocol over a pair of pipes."""

import base64
import itertools
import json
import os
import select
import shutil
import signal
import subprocess

import pytest

from .process import TIMEOUT_S

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--remote-debugging-pipe",
         "--hide-scrollbars", "--disable-smooth-scrolling"]


class Browser:
    """One tab. `events` gathers what the browser reported, such as exceptions and requests."""

    def __init__(self, profile_dir):
        program = shutil.which("chromium") or pytest.skip("chromium is not installed")
        flags = FLAGS + [f"--user-data-dir={profile_dir}"] + ["--no-sandbox"] * (os.geteuid() == 0)
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "-", program, *flags],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, bufsize=0,
            start_new_session=True)
        self.events, self._ids, self._unread, self._session = [], itertools.count(1), b"", {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in "Page", "Runtime", "Network", "Log":
            self.call(f"{domain}.enable")
        self.call("Page.setLifecycleEventsEnabled", enabled=True)
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)

    def close(self):
        with self.process:
            os.killpg(self.process.pid, signal.SIGKILL)

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self.process.stdout], [], [], TIMEOUT_S)[0], "Chromium is stuck"
            self._unread += self.process.stdout.read(1 << 20) or pytest.fail("Chromium exited")
        text, self._unread = self._unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **params):
        request = {"id": next(self._ids), "method": method, "params": params} | self._session
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while (reply := self._receive()).get("id") != request["id"]:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def reported(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def visit(self, url):
        """Loads a document afresh, and forgets what earlier ones reported."""
        for address in "about:blank", url:
            self.events.clear()
            loader = self.call("Page.navigate", url=address)["loaderId"]
            while not any(event["name"] == "load" and event["loaderId"] == loader
                          for event in self.reported("Page.lifecycleEvent")):
                self._receive()

    def emulate(self, width, height, is_phone=False, theme="light", scale=1):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=scale, mobile=is_phone)
        self.call("Emulation.setTouchEmulationEnabled", enabled=is_phone)
        self.call("Emulation.setEmulatedMedia",
                  features=[{"name": "prefers-color-scheme", "value": theme}])

    def evaluate(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True,
                          awaitPromise=True)
        assert "exceptionDetails" not in reply, (expression, reply["result"])
        return reply["result"].get("value")

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])
