% sonopipe turns raw ultrasound channel data into images, on the GPU if there is one.
%
%   acquisition = struct('probe', 'L11-5v', 'sample_rate_hz', 31.25e6, ...
%                        'sound_speed_m_per_s', 1540, 't0_s', 0);
%   acquisition.transmits = struct('type', 'plane', 'steer_rad', [-0.1, 0, 0.1]);
%   img = sonopipe.beamform(rf, acquisition);   % [sample, channel, transmit] to [z, x]
%
% Imaging
%   beamform    - The complex image of channel data, in one call
%   Pipeline    - A graph of stages that stays open between calls
%   Operator    - The beamformer as a linear operator, with its adjoint
%
% Checking
%   measure     - Point widths, contrast and indications of an image
%   focus       - The sound speed that gives the sharpest image, or a map of it
%   verify      - Each stage against its float64 reference
%
% Live data and set-up
%   Producer    - Sends frames to a running sonopipe command
%   load_plugin - Adds stages from a shared library
%   build       - Compiles the MEX file; run it once in MATLAB
%
% Quantities are SI, and indices in configs count from 0. For more, type help sonopipe.beamform, or
% see docs/reference/matlab.md.
