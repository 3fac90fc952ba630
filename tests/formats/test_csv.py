"""Samples in text, as NumPy, MATLAB, pandas, spreadsheets and oscilloscopes write them."""

import json

import numpy as np
import pytest

from tests.formats.support import assert_same, read, refusal, replay, samples

TRACES = samples((4, 20)) / 16


def table(rows, delimiter=",", newline="\n"):
    return "".join(delimiter.join(map(str, row)) + newline for row in rows)


COLUMNS = TRACES.T.tolist()
TIMED = [[f"{1e-5 + i / 3e7:.4e}", *row] for i, row in enumerate(COLUMNS)]
FORMS = {
    "a row for each channel": table(TRACES.tolist()),
    "a column for each channel": table(COLUMNS),
    "spaces": "# scan 4\n" + table(COLUMNS, "  "),
    "tabs": table(COLUMNS, "\t", "\r"),
    "decimal commas": "\ufeffA;B;C;D\r\n" + table(COLUMNS, ";", ";\r\n").replace(".", ","),
    "quotes and empty rows": table([[f'"{v}"' for v in row] for row in COLUMNS]) + ",,,\n\n",
    "oscilloscope": 'Model,"MSO 4,5"\nPoints,20\n\nTIME,CH1,CH2,CH3,CH4\n' + table(TIMED),
    "times with no heading": table(TIMED),
    "pandas": ",0,1,2,3\n" + table([[i, *row] for i, row in enumerate(COLUMNS)]),
    "pandas with no index": "0,1,2,3\n" + table(COLUMNS),
    "pandas by rows": table([["", *range(20)]] + [[i, *r] for i, r in enumerate(TRACES.tolist())]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_frame(cpu, form):
    (cpu.folder / "in.CSV").write_bytes(FORMS[form].encode())
    assert_same(read(cpu, replay("in.CSV")), TRACES[None, None])


def test_axes_settle_a_square_table(cpu):
    (cpu.folder / "in.csv").write_text(table(COLUMNS[:4]))
    assert "the table is square" in refusal(cpu, replay("in.csv"))
    assert_same(read(cpu, replay("in.csv", axes=["sample", "channel"])), TRACES[None, None, :, :4])


@pytest.mark.parametrize(
    "text, cause",
    [
        ("a,b\r\n5,2\r\n\r\n3,x\r\n", 'line 4, column 2: need a number, got "x"'),
        ("5,2,7\n3,,4\n", 'line 2, column 2: need a number, got ""'),
        ("5,#REF!,7\n3,9,4\n", "line 1, column 2"),
        ("t,a,b\nn/a,5,7\n3,9,4\n", "line 2, column 1"),
        (",5,7\n3,9,4\n", "line 1, column 1"),
        ("5,2,7\n3,4\n", "line 2 has 2 numbers, but those above it have 3"),
        ("1.234;12;7\n-31.002;5;8\n", "may be a thousand or one"),
        ("1,5;12;7\n1.002;5;8\n", "line 2, column 1"),
        ("1,2,5".encode("utf-16-le").decode(), "not UTF-8"),
        ("\n", "holds no numbers"),
    ],
)
def test_what_could_be_misread_is_refused(cpu, text, cause):
    (cpu.folder / "in.csv").write_bytes(text.encode())
    assert cause in refusal(cpu, replay("in.csv"))


def test_a_table_of_positions_keeps_its_evenly_rising_column(cpu):
    positions_m = [[i / 4096, 0, 0] for i in range(12)]
    (cpu.folder / "probe.csv").write_text("x,y,z\n" + table(positions_m))
    np.save(cpu.folder / "in.npy", samples((12, 20)))
    words = ["--set", 'rf.acquisition.probe.positions_m={"path": "probe.csv"}', "--json"]
    found = json.loads(cpu("info", "in.npy", *words).stdout)
    assert found["acquisition"]["probe"]["positions_m"] == positions_m
