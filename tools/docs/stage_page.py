"""The page of stages and keys, from the option tables of a built command."""

import json
import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from typing import Any

from page_text import ROOT, document, plain, with_examples

Schema = dict[str, Any]

INTRODUCTION = """\
`sonopipe stages TYPE` prints the same for one stage, and `sonopipe stages --schema` gives a JSON
schema for editors. Quantities are SI, and indices count from 0. A default that depends on other
things is given under Meaning. A key that is marked *live* can
[change during a run](../howto/control.md), as can `paused` and `position` (the frame to send next)
on `replay` and `simulate`. [Graphs](graphs.md) explains how stages are joined.
"""

PROBE_SOURCES = """\
The figures are from `getparam` in PyMUST, Verasonics' `computeTrans.m`, `src/TransducerArray.m` in
[QUPS](https://github.com/thorstone25/qups), `GUIfunctions/get_transducer_properties.m` in
[PROTEUS](https://github.com/PROTEUS-SIM/PROTEUS), and `examples/python/bmode/probes.py` in
[ARRUS](https://github.com/us4useu/arrus).
"""

# The page that explains each stage, by the stage's type.
EXPLAINED_IN = {
    "files.md": "replay",
    "../howto/live.md": "acquire tap",
    "../howto/flow.md#simulating-tissue-and-vessels": "simulate",
    "python.md#pipelines": "push",
    "python.md#a-function-as-a-stage": "python",
    "graphs.md#the-plan": "upload download",
    "../howto/quality.md#stages-on-channel-data": (
        "tgc bandpass matched_filter deconvolve hilbert pulse_inversion"
    ),
    "../howto/codes.md": "select decode",
    "physics.md": "beamform accumulate envelope log_compress",
    "../howto/scans.md": "stitch gate",
    "../howto/flow.md": "ensemble clutter_filter power_doppler color_doppler overlay",
    "../howto/motion.md": "register vector_doppler spectral_doppler displacement",
    "../howto/ulm.md": "localize track density",
    "output.md": "save record",
}
COMMON_KEYS = ("name", "type", "description", "input", "queue")
TYPE_NAMES = {"array": "list", "string": "text", "boolean": "true or false"}
LARGEST_SHOWN = 1e6  # Larger bounds only keep arithmetic from overflowing.


def help_text(schema: Schema) -> str:
    """A summary, which has no full stop, and then any details."""
    summary, _, details = str(schema["description"]).partition("\n")
    return f"{summary}. {details}" if details else summary


def members(option: Schema) -> Schema | None:
    """The schema of the object that an option takes, or of each object in its list."""
    inner: Schema = option.get("items", option)
    return inner if "properties" in inner else None


def identity(key: str, schema: Schema) -> str:
    return json.dumps([key, schema["properties"]])


def nested(schema: Schema) -> Iterator[tuple[str, Schema]]:
    for key, option in schema["properties"].items():
        if key not in COMMON_KEYS and (inner := members(option)):
            yield key, inner


def takes(option: Schema) -> str:
    if "enum" in option:
        return ", ".join(f"`{choice}`" for choice in option["enum"])
    types = option["type"] if isinstance(option["type"], list) else [option["type"]]
    names = [TYPE_NAMES.get(name, str(name)) for name in types]
    low, high = option.get("minimum"), option.get("maximum")
    if low is not None and high is not None and abs(low) <= LARGEST_SHOWN:
        names[0] += f", {low:g} to {high:g}" if high <= LARGEST_SHOWN else f", from {low:g}"
    if "pattern" in option:
        names[-1] = "`auto`"
    return " or ".join(names)


def default(option: Schema) -> str:
    value = option.get("default")
    if value is None:
        return ""
    if isinstance(value, bool):
        return f"`{json.dumps(value)}`"
    return f"`{value}`" if isinstance(value, str) else f"`{value:g}`"


def rows(schema: Schema, keys: list[str], shared: dict[str, str], prefix: str) -> Iterator[str]:
    for key in keys:
        option = schema["properties"][key]
        inner = members(option)
        heading = shared.get(identity(key, inner)) if inner else None
        name = f"[`{prefix}{key}`](#{heading})" if heading else f"`{prefix}{key}`"
        given = "required" if key in schema["required"] else default(option)
        live = " *live*" if option.get("x-live") else ""
        yield f"| {name}{live} | {takes(option)} | {given} | {plain(help_text(option))} |"
        if inner and not heading:
            joint = "[]." if "items" in option else "."
            yield from rows(inner, list(inner["properties"]), shared, prefix + key + joint)


def table(schema: Schema, keys: list[str], shared: dict[str, str]) -> str:
    if not keys:
        return "It has no keys of its own.\n"
    head = ["| Key | Takes | Default | Meaning |", "|---|---|---|---|"]
    return "\n".join([*head, *rows(schema, keys, shared, "")]) + "\n"


def shared_objects(stages: list[Schema]) -> dict[str, Schema]:
    """The objects that several stages take, by their key. Each gets one table."""
    found = [pair for stage in stages for pair in nested(stage)]
    counts = Counter(identity(*pair) for pair in found)
    objects: dict[str, Schema] = {}
    for key, inner in found:
        if counts[identity(key, inner)] > 1:
            objects.setdefault(key, inner)
    return objects


def probes() -> str:
    source = (ROOT / "model/json/probe_names.c").read_text()
    lines = ["| Name | Elements | Pitch, mm | Radius, mm | Centre frequency, MHz | Source |"]
    lines.append("|---|--:|--:|--:|--:|---|")
    groups = re.findall(
        r"/\* From .*?(MUST|Verasonics|QUPS|PROTEUS|ARRUS).*\n((?: +\{.*\n)+)", source
    )
    for origin, group in groups:
        for name, numbers in re.findall(r'\{"(.*)", (.*)\}', group):
            count, pitch_m, _, radius_m, frequency_hz = map(float, numbers.split(","))
            radius = f"{1e3 * radius_m:g}" if radius_m else ""
            cells = [
                f"`{name}`",
                f"{count:g}",
                f"{1e3 * pitch_m:g}",
                radius,
                f"{frequency_hz / 1e6:g}",
            ]
            lines.append(f"| {' | '.join(cells)} | {origin} |")
    return "\n".join(lines)


def page(command: str) -> str:
    def ask(*words: str) -> str:
        return subprocess.check_output([command, "stages", *words], text=True)

    listed = json.loads(ask("--schema"))["properties"]["stages"]["items"]["oneOf"]
    stages = {stage["title"]: stage for stage in listed}
    roles = {
        role: re.findall(r"^  (\w+)", lines, re.M)
        for role, lines in re.findall(r"^(\w+)\n((?:  .*\n)+)", ask(), re.M)
    }
    objects = shared_objects(listed)
    shared = {identity(key, inner): key for key, inner in objects.items()}
    pages = {name: path for path, names in EXPLAINED_IN.items() for name in names.split()}

    parts = [INTRODUCTION]
    for role, names in roles.items():
        parts.append(f"**{role}:** " + ", ".join(f"[`{name}`](#{name})" for name in names) + "\n")
    parts += ["## Keys of every stage\n", "A source has no `input` and no `queue`.\n"]
    parts.append(table(stages["envelope"], list(COMMON_KEYS), shared))
    for role, names in roles.items():
        parts.append(f"## {role}\n")
        for name in names:
            stage, path = stages[name], pages.get(name)
            more = f" See [{path.partition('#')[0].split('/')[-1]}]({path})." if path else ""
            own = [key for key in stage["properties"] if key not in COMMON_KEYS]
            summary, _, details = stage["description"].partition("\n")
            parts += [f"### {name}", f"{plain(summary)}.{more}", with_examples(details, "text")]
            parts.append(table(stage, own, shared))
    parts.append("## Objects that several stages take\n")
    for key, inner in objects.items():
        parts += [f"### {key}\n", table(inner, list(inner["properties"]), {})]
    parts += ["## Named probes", probes(), PROBE_SOURCES]
    return document("Stages and their keys", "the option tables in the source", parts)
