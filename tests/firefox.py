"""Drive a stock Firefox through its own Marionette protocol. Playwright needs a patched one."""

import json
import socket
import subprocess
from contextlib import contextmanager

_PREFERENCES = {
    "marionette.port": 0,
    "network.dns.disabled": True,  # so that it reaches no server of its own
    "fission.autostart": False,  # these two spare it processes
    "dom.ipc.processPrelaunch.enabled": False,
}


class Firefox:
    """The methods are named as those of Playwright's page."""

    def __init__(self, stream):
        self._stream = stream
        self._receive()
        self.send("NewSession", timeouts={"implicit": 60_000})

    def _receive(self):
        length = int(b"".join(iter(lambda: self._stream.read(1) or b":", b":")))
        return json.loads(self._stream.read(length))

    def send(self, command, **parameters):
        text = json.dumps([0, 0, f"WebDriver:{command}", parameters])
        self._stream.write(f"{len(text)}:{text}".encode())
        self._stream.flush()
        _, _, error, result = self._receive()
        assert not error, error
        return result and result.get("value")

    def goto(self, url):
        self.send("Navigate", url=url)

    def evaluate(self, expression):
        return self.send("ExecuteScript", script=f"return ({expression})", args=[])

    def wait_for_selector(self, css):
        (element,) = self.send("FindElement", using="css selector", value=css).values()
        return element

    def click(self, css):
        self.send("ElementClick", id=self.wait_for_selector(css))

    def inner_text(self, css):
        return self.send("GetElementText", id=self.wait_for_selector(css))


@contextmanager
def started(program, profile, wait_until):
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in _PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            announced = profile / "MarionetteActivePort"
            port = wait_until(lambda: announced.exists() and announced.read_text())
            with socket.create_connection(("127.0.0.1", int(port)), timeout=90) as connection:
                yield Firefox(connection.makefile("rwb"))
        finally:
            process.kill()
