"""The MEX file in its host: building, linking, clearing, and what it leaves behind."""

import re
import shutil
import subprocess

import pytest

from tests.bindings.octave import BUILD, PACKAGE, Octave, needs_octave
from tests.physics import Scan, around
from tests.support import ROOT

pytestmark = needs_octave

SCAN = Scan(n_elements=16, n_samples=256)
SCENE = {"rf": SCAN.rf(0, 0.005).T, "acquisition": SCAN.acquisition()}
SCENE["grid"] = around(0, 0.005, count=9)
IMAGES_THE_POINT = """
    [~, at] = max(abs(sonopipe.beamform(rf, acquisition, grid))(:));
    assert(at, 41);
"""


def check_links(file):
    dynamic = subprocess.check_output(["readelf", "-d", file], text=True)
    needed = set(re.findall(r"NEEDED.*\[lib(\w+)", dynamic))
    assert {"sonopipe_core"} <= needed <= {"sonopipe_core", "c", "m", "rt"}
    loaded = subprocess.check_output(["ldd", file], text=True)
    assert not re.search(r"hdf5|matio|zmq|stdc\+\+|not found", loaded)
    symbols = subprocess.check_output(["nm", "-D", "--just-symbols", file], text=True)
    assert not re.search(r"^(H5|zmq_|_Z|sono_producer)|GLIBCXX|CXXABI", symbols, re.M)


@pytest.mark.unsanitized
def test_it_links_the_core_library_only():
    check_links(PACKAGE / "sonopipe_mex.mex")


@pytest.mark.unsanitized
@pytest.mark.parametrize("tree", ["build", "installed"])
def test_build_makes_it_from_inside_octave(tmp_path, tree):
    home = tmp_path / "it's a $HOME"
    if tree == "build":
        package = shutil.copytree(PACKAGE, home / "mex")
        shutil.copy(BUILD / "libsonopipe_core.so.0", home)
    else:
        words = ["cmake", "--install", BUILD, "--prefix", home, "--component", "matlab"]
        subprocess.run(words, check=True, capture_output=True)
        (package,) = home.glob("**/sonopipe/mex")
        shutil.copy(BUILD / "libsonopipe_core.so.0", package.parent.parent)
    octave = Octave(tmp_path, package)
    octave(IMAGES_THE_POINT, **SCENE)
    (package / "sonopipe_mex.mex").unlink()
    folder = package if tree == "build" else tmp_path / "my mex"
    script = f"""
        refused(@() sonopipe.beamform(rf, acquisition), 'run sonopipe.build', 'sonopipe:build');
        refused(@() sonopipe.build('in.mat/below'), 'cannot make', 'sonopipe:build');
        sonopipe.build({"" if tree == "build" else "fullfile(pwd, 'my mex')"});
        {IMAGES_THE_POINT}
    """
    octave(script, **SCENE)
    check_links(folder / "sonopipe_mex.mex")


# What sonopipe.build asks of MATLAB. This mex links only the GPU library that the test names.
MATLAB = {
    "exist": """function n = exist(name, varargin)
        n = ~strcmp(name, 'OCTAVE_VERSION') * builtin('exist', name, varargin{:});""",
    "matlabroot": "function root = matlabroot()\n root = fullfile(pwd, 'matlab');",
    "mex": """function mex(varargin)
        libraries = varargin(strncmp(varargin, '-lmw', 4));
        assert(all(strcmp(libraries, getenv('GPU_LIBRARY'))), 'cannot find the library');
        file = fopen(varargin{find(strcmp(varargin, '-output')) + 1}, 'w');
        fprintf(file, '%s\\n', varargin{:});
        fclose(file);""",
}


@pytest.mark.unsanitized
def test_build_in_matlab_links_the_gpu_library_that_is_there_or_none(tmp_path):
    for name, text in MATLAB.items():
        (tmp_path / f"{name}.m").write_text(f"{text}\nend\n")
    headers = tmp_path / "matlab/toolbox/parallel/gpu/extern/include/gpu"
    headers.mkdir(parents=True)
    (headers / "mxGPUArray.h").touch()
    script = """
        for name = {'mwgpumexbinder', 'mwgpu', 'neither'}
            setenv('GPU_LIBRARY', ['-l' name{1}]);
            lastwarn('');
            sonopipe.build(fullfile(pwd, name{1}));
            out.(name{1}) = ['warned: ' lastwarn()];
        end
    """
    out = Octave(tmp_path)(script)
    for name in ("mwgpumexbinder", "mwgpu", "neither"):
        words = (tmp_path / name / "sonopipe_mex.mex").read_text().splitlines()
        has_gpu = name != "neither"
        assert [word for word in words if word.startswith("-lmw")] == [f"-l{name}"] * has_gpu
        assert ("-DSONO_MEX_GPU" in words) == has_gpu and "-lsonopipe_core" in words
        assert ("takes no gpuArray" in out[name][0]) != has_gpu


def test_stale_handles_are_errors(tmp_path):
    script = f"""
        stages = imaging(acquisition, grid);
        sonopipe.beamform(rf, acquisition, grid);
        before = usage_now();
        [closed, cleared, dropped] = deal(sonopipe.Pipeline(stages), sonopipe.Pipeline(stages), ...
                                          sonopipe.Pipeline(stages));
        closed.process(rf);
        cleared.process(rf);
        closed.close();
        closed.close();
        clear dropped
        assert(usage_now()(2) > before(2));
        clear sonopipe_mex
        assert(usage_now()(2), before(2));
        fresh = sonopipe.Pipeline(stages);
        for p = {{closed, cleared}}
            refused(@() p{{1}}.process(rf), 'has been closed', 'sonopipe:closed');
            refused(@() p{{1}}.report(), 'has been closed', 'sonopipe:closed');
        end
        cleared.close();
        for id = {{uint64(1), 1, 'a', [], {{}}}}
            refused(@() sonopipe_mex('report', id{{1}}), 'closed', 'sonopipe:closed');
        end
        fresh.process(rf);  % and is still open when Octave quits
        {IMAGES_THE_POINT}
    """
    Octave(tmp_path)(script, **SCENE)


@pytest.mark.unsanitized
def test_a_thousand_cycles_leak_nothing(tmp_path):
    script = """
        acquisition.demodulation_frequency_hz = 5e6;
        rf = complex(rf, rf);
        config = [sonopipe.internal.encode({imaging(acquisition, grid)}, {'stages'}), blanks(2e4)];
        for i = 1:1100
            p = sonopipe.Pipeline(config, 'device', 'cpu');
            p.process(rf);
            if mod(i, 10) == 0
                p.peek('iq');
                refused(@() p.process(rf(:, 1:9)), 'shape');
            end
            if mod(i, 100) == 50
                clear sonopipe_mex
            elseif mod(i, 2)
                p.close();
            end
            clear p
            if i == 100
                out.before = usage_now();
            end
        end
        out.after = usage_now();
    """
    out = Octave(tmp_path)(script, **SCENE)
    kilobytes, threads, files = (out["after"] - out["before"])[0]
    assert kilobytes < 4000  # the config alone would be 20,000, and a frame 32,000
    assert (threads, files) == (0, 0)


def test_the_examples_in_the_manual_run(tmp_path):
    page = (ROOT / "docs/reference/matlab.md").read_text()
    blocks = re.findall(r"```matlab\n(.*?)```", page, re.S)
    assert len(blocks) >= 4
    checks = """
        [~, at] = max(abs(img(:)));
        [z, x] = ind2sub(size(img), at);
        assert([size(img), z, x], [201 101 101 61]);
        assert(max(db(:)), single(0));
        assert(result.ok && ~sent);
    """
    Octave(tmp_path, tmp_path)(f"addpath('{BUILD}/mex');\n" + "".join(blocks) + checks)
