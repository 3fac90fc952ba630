% sonopipe turns raw ultrasound channel data into images, on the GPU if there is one.
%
%   acquisition = struct('probe', 'L11-5v', 'sample_rate_hz', 31.25e6, ...
%                        'sound_speed_m_per_s', 1540, 't0_s', 0);
%   acquisition.transmits = struct('type', 'plane', 'steer_rad', [-0.1, 0, 0.1]);
%   grid = struct('x_m', [-5e-3, 5e-3, 101], 'z_m', [15e-3, 25e-3, 201]);  % [first, last, count]
%   phantom = sonopipe.Pipeline(struct('type', 'simulate', 'acquisition', acquisition, ...
%       'n_samples', 1536, 'scatterers', struct('position_m', [1e-3, 0, 20e-3])));
%   rf = phantom.pull();  % in place of your own data: [sample, channel, transmit]
%   img = sonopipe.beamform(rf, acquisition, grid);  % complex, [z, x]
%
% Imaging
%   beamform    - The complex image of channel data, in one call
%   Pipeline    - A graph of stages that stays open between calls
%   Operator    - The beamformer as a linear operator, with its adjoint
%
% Measure, focus and verify
%   measure     - Point widths, contrast and indications of an image
%   focus       - The sound speed that gives the sharpest image, or a map of it
%   verify      - Each stage against its float64 reference
%
% A Verasonics scanner
%   Producer    - Sends frames to a running sonopipe command
%
% Setting up
%   load_plugin - Adds stages from a shared library
%   build       - Compiles the MEX file; run it once in MATLAB
%
% docs/reference/install.md#matlab-and-octave says where to find the package.
%
% Arrays
% Samples are int16, int32, single or double, real or complex. The library copies them once, and
% Octave adds a copy of each result and of complex input. Complex samples need
% `acquisition.demodulation_frequency_hz`; use `complex(iq)` to keep a blank frame complex.
%
% - Channel data is [sample, channel, transmit, frame]. The third dimension always counts transmits,
%   so frames of one transmit are `reshape(rf, n_samples, n_channels, 1, [])`.
% - An image is [z, x, frame], a volume [z, x, y, frame], a sector [r, angle, frame] and a list of
%   points [point, frame]. Transmits, an ensemble or an overlay's two planes come before the frame.
%   `p.describe().axes` names the dimensions of any result.
% - The `axes` of a push stage run slowest first, as in any config: {'transmit', 'channel',
%   'sample', 'iq'} takes [2, sample, channel, transmit]. Leave out a last dimension of length 1,
%   which MATLAB drops.
% - Given a gpuArray, process and beamform return one, with no copy to the host. Do not mix
%   gpuArrays and host arrays in one pipeline, and open it on MATLAB's card: `gpuDevice(1)` is
%   'cuda:0'.
%
% Configs
% Quantities are SI, and indices count from 0. docs/reference/physics.md defines `acquisition` and
% `grid`, and docs/reference/stages.md lists all keys.
%
% - A row or a column is a list. One number or one struct serves where a list is needed.
% - A matrix is a list of its rows: `positions_m` is N x 3, and `delays_s` is transmit x element.
% - NaN is `null`: a silent element, or an unused channel. `apodization` may be logical.
% - A field that is [] is left out, so the stages of a struct array can have different keys.
% - A config's numbers keep all their digits. In what get, describe, report and verify give, a list
%   is a column, and a number may be off in its last bits.
%
% Errors and warnings
% Ctrl-C takes effect when a call returns. These are the identifiers:
%
% - `sonopipe:input` is a wrong array, config or option. The pipeline stays usable, unless one of
%   its stages failed while running.
% - `sonopipe:memory`, `:device`, `:io`, `:overflow` and `:timeout` are too little memory, a fault
%   of the GPU or of a file, and a queue that was not allowed to wait, or not for so long.
% - `sonopipe:closed` is an object that was closed, saved and loaded, or open during `clear mex`.
% - `sonopipe:build` is a MEX file that is missing, or could not be built.
% - `sonopipe:warning` is every warning, such as that for a blank frame.
%
% What is untested
% None of this has run in MATLAB itself, only in Octave 7.3, on the CPU and a GPU.
%
% - Complex int16 and int32 have never run.
% - MATLAB's half of `sonopipe.build`, `string`, and the interleaved complex API have run only with
%   stand-ins. Do not build with -R2018a in Octave 7.3, which then allocates half of a complex
%   array.
% - gpuArray has run only against a mock, and was never compiled against MATLAB's header.
% - `feed_sonopipe` has not met a scanner.
