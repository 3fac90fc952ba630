"""The viewer's two kinds of client, for its benchmark and its tests."""

import json
import shutil
from typing import Any
from urllib.parse import urlsplit

import websocket
from selenium.webdriver.chrome.options import Options
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.chrome.webdriver import WebDriver

FLAGS = [
    "--headless",
    "--no-sandbox",  # which root, as in a container, cannot have
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def open_browser(width: int = 1440, height: int = 900) -> WebDriver:
    """The system's Chromium, which can reach loopback alone. Nothing is downloaded."""
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not browser or not driver:
        raise FileNotFoundError("chromium or chromedriver is missing: run tools/setup.sh test")
    options = Options()
    options.binary_location = browser
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in FLAGS:
        options.add_argument(flag)
    made = WebDriver(options, Service(driver))
    screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    made.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    return made


class Socket:
    """Speaks to the server as the page does, and draws nothing."""

    def __init__(self, address: str, **options: Any) -> None:
        url = urlsplit(address)._replace(scheme="ws", path="/socket").geturl()
        self.raw: Any = websocket.create_connection(
            url, timeout=60, http_no_proxy=["127.0.0.1"], **options
        )

    def send(self, **request: Any) -> None:
        self.raw.send(json.dumps(request))

    def ask(self, **request: Any) -> Any:
        """The reply's header."""
        self.send(**request)
        _, data = self.raw.recv_data()
        return json.loads(data[-4 - int.from_bytes(data[-4:], "little") : -4])

    def next_frame(self, edge: str) -> Any:
        while "format" not in (reply := self.ask(look={"edge": edge, "next": True})):
            if not reply["ok"]:
                raise RuntimeError(reply["error"])
        return reply

    def close(self) -> None:
        self.raw.shutdown()
