"""The page as a user meets it: text, clicks, keys, and the pixels of its canvases."""

import base64
import io
import re
import time

import numpy as np
from PIL import Image
from selenium.common import NoSuchElementException, StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

from tests.live.lab import PATIENCE_S

FRAME_COLOUR = (0x2A, 0x34, 0x42)


def eventually(check):
    """Repeats `check` until it neither fails nor gives False, and gives its result."""
    deadline = time.monotonic() + PATIENCE_S
    while True:
        try:
            result = check()
            assert result is not False and result is not np.False_
            return result
        except (AssertionError, NoSuchElementException, StaleElementReferenceException):
            if time.monotonic() > deadline:
                raise
        time.sleep(0.05)


def edges_mm(axis_m):
    """The outer edges of a grid's first and last pixels."""
    first, last, count = axis_m
    half = abs(last - first) / (count - 1) / 2
    return 1e3 * (min(first, last) - half), 1e3 * (max(first, last) + half)


class Picture:
    """What is within the frame of a plot's axes, which span `across` and `down`."""

    def __init__(self, png, across, down):
        whole = np.asarray(Image.open(io.BytesIO(png)).convert("RGB")).astype(int)
        is_frame = (whole == FRAME_COLOUR).all(axis=2)
        columns, rows = (np.flatnonzero(is_frame.sum(axis=i) > 50) for i in (0, 1))
        assert len(columns) >= 2 and len(rows) == 2, "nothing is drawn"
        self.left, self.top = columns[0] + 1, rows[0] + 1
        self.pixels = whole[self.top : rows[1], self.left : columns[1]]
        self.bar = whole[self.top : rows[1], columns[-1] - 5]
        self.height, self.width, _ = self.pixels.shape
        self.across, self.down = across, down

    def place(self, column, row):
        return (
            np.interp(column + 0.5, [0, self.width], self.across),
            np.interp(row + 0.5, [0, self.height], self.down),
        )

    def on_canvas(self, u, v):
        return (
            self.left + np.interp(u, self.across, [0, self.width]),
            self.top + np.interp(v, self.down, [0, self.height]),
        )

    @property
    def greys(self):
        return np.where(np.ptp(self.pixels, axis=2) == 0, self.pixels[..., 0], -1)

    @property
    def target(self):
        """The middle of what is brightest."""
        assert self.greys.max() > 200
        return self.middle(self.greys >= self.greys.max() - 6)

    @property
    def reds(self):
        return self.pixels[..., 0] > self.pixels[..., 2] + 60

    @property
    def blues(self):
        return self.pixels[..., 2] > self.pixels[..., 0] + 60

    def middle(self, mask):
        assert mask.any()
        rows, columns = np.nonzero(mask)
        return self.place(columns.mean(), rows.mean())

    def colour(self, u, v):
        column, row = np.subtract(self.on_canvas(u, v), (self.left, self.top)).astype(int)
        return self.pixels[row, column]

    def read_off(self, u, v, low, high):
        """What the last colour bar, which runs from `low` to `high`, says of a place."""
        distances = abs(self.bar - self.colour(u, v)).sum(axis=1)
        assert distances.min() <= 6
        row = np.flatnonzero(distances == distances.min()).mean()
        return np.interp(row + 0.5, [0, self.height], [high, low])

    @property
    def stretch(self):
        """1 if a mm is as long across as down."""
        return self.width / np.ptp(self.across) / (self.height / np.ptp(self.down))


class Page:
    def __init__(self, browser):
        self.browser = browser

    def open(self, viewer, state, query=None):
        self.browser.get(viewer.root + (query or viewer.query))
        self.await_text("#state", state)
        laid_out = "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))"
        self.browser.execute_async_script(laid_out)

    def find(self, selector):
        return eventually(lambda: self.browser.find_element("css selector", selector))

    def text(self, selector):
        return self.find(selector).get_property("textContent")

    def await_text(self, selector, part):
        def check():
            assert part in self.text(selector)

        eventually(check)

    def numbers(self, selector):
        found = re.findall(r"-?\d+\.?\d*", self.text(selector).replace("−", "-"))
        assert found
        return [float(number) for number in found]

    def frame(self, pane="#image"):
        return int(self.numbers(f"{pane} .frame")[0])

    def picture(self, across, down, pane="#image"):
        canvas = self.find(f"{pane} .picture")
        url = self.browser.execute_script("return arguments[0].toDataURL()", canvas)
        return Picture(base64.b64decode(url.split(",")[1]), across, down)

    def image(self, grid):
        return self.picture(edges_mm(grid["x_m"]), edges_mm(grid["z_m"]))

    def await_target(self, look, place_mm, within_mm=0.1):
        """`look` gives a Picture."""

        def check():
            picture = look()
            np.testing.assert_allclose(picture.target, place_mm, atol=within_mm)
            np.testing.assert_allclose(picture.stretch, 1, atol=0.01)

        eventually(check)

    def click(self, selector):
        eventually(lambda: self.find(selector).is_displayed())
        self.find(selector).click()

    def watch(self, edge):
        self.click(f'.stage[title^="{edge}"]')

    def mouse_to(self, picture, place, actions=None, pane="#image"):
        canvas = self.find(f"{pane} .picture")
        middle = np.array([canvas.rect["width"], canvas.rect["height"]]) / 2
        x, y = (round(value) for value in picture.on_canvas(*place) - middle)
        actions = actions or ActionChains(self.browser, duration=0)
        return actions.move_to_element_with_offset(canvas, x, y)

    def type(self, key, value):
        field = self.find(f'[name="{key}"]')
        field.send_keys(Keys.CONTROL, "a", Keys.NULL, str(value), Keys.ENTER)

    def slide(self, selector, value):
        script = "arguments[0].value = arguments[1]; arguments[0].dispatchEvent(new Event('input'))"
        self.browser.execute_script(script, self.find(selector), value)

    def choose(self, name, text):
        Select(self.find(f'[name="{name}"]')).select_by_visible_text(text)
