% What a call of sonopipe.Pipeline's process costs in Octave, beside the same frame from C:
%
%   octave-cli tools/bench/scripts/mex_bench.m [BUILD_FOLDER]
%
% The two take turns, so that the machine's other work falls on them alike.
root = fileparts(fileparts(make_absolute_filename(mfilename('fullpath'))));
build = make_absolute_filename([argv(); {fullfile(root, 'build')}]{1});
addpath(fullfile(build, 'mex'));

% from_c(config, rf) opens a pipeline of its own, and from_c() gives the seconds of one call.
source = {
    '#include <sonopipe.h>'
    '#include <time.h>'
    '#include "mex.h"'
    'static sono_pipeline *p;'
    'static sono_array in, out;'
    'static sono_error err;'
    'static void stop(void) { sono_pipeline_close(&p); sono_array_free(&out); }'
    'void mexFunction(int n_out, mxArray **outs, int n_in, const mxArray **ins) {'
    '    struct timespec a, b;'
    '    if (n_in) {'
    '        const mwSize *n = mxGetDimensions(ins[1]);'
    '        in = (sono_array){mxGetData(ins[1]), SONO_I32, 3, {n[2], n[1], n[0]}};'
    '        stop();'
    '        mexAtExit(stop);'
    '        if (sono_pipeline_open(&p, mxArrayToString(ins[0]), NULL, &err) ||'
    '            sono_pipeline_prepare(p, &out, &in, &err) || sono_array_allocate(&out, &err))'
    '            mexErrMsgTxt(err.message);'
    '    }'
    '    clock_gettime(CLOCK_MONOTONIC, &a);'
    '    if (sono_pipeline_process(p, &out, &in, &err))'
    '        mexErrMsgTxt(err.message);'
    '    clock_gettime(CLOCK_MONOTONIC, &b);'
    '    outs[0] = mxCreateDoubleScalar(b.tv_sec - a.tv_sec + 1e-9 * (b.tv_nsec - a.tv_nsec));'
    '}'};
work = tempname();
mkdir(work);
file = fopen(fullfile(work, 'from_c.c'), 'w');
fprintf(file, '%s\n', source{:});
fclose(file);
setenv('LD_RUN_PATH', build);
mex('-o', fullfile(work, 'from_c.mex'), fullfile(work, 'from_c.c'), ...
    ['-I' fullfile(root, 'include')], ['-L' build], '-lsonopipe_core');
addpath(work);

% Name, elements, samples, pixels along each axis, depth and calls. "tiny" shows the fixed cost.
for workload = {'sa96', 96, 4096, 512, 0.12, 40; 'tiny', 2, 64, 2, 1e-4, 3000}'
    [name, n_elements, n_samples, n_pixels, depth_m, n_calls] = workload{:};
    acquisition = struct('sample_rate_hz', 20e6, 'center_frequency_hz', 2.5e6, 't0_s', 0, ...
                         'sound_speed_m_per_s', 1540);
    acquisition.transmits.type = 'single_element';
    acquisition.probe = struct('n_elements', n_elements, 'pitch_m', 0.295e-3);
    stages = struct('type', {'push', 'demodulate', 'beamform', 'accumulate'});
    stages(1).acquisition = acquisition;
    stages(3).grid = struct('x_m', [-depth_m / 2, depth_m / 2, n_pixels], ...
                            'z_m', [1e-3, 1e-3 + depth_m, n_pixels]);
    rf = int32(1e3 * randn(n_samples, n_elements, n_elements));
    p = sonopipe.Pipeline(stages);
    img = p.process(rf);
    from_c(sonopipe.internal.encode({stages}, {'stages'}), rf);
    times_ms = zeros(n_calls, 2);
    for i = 1:n_calls
        times_ms(i, 1) = 1e3 * from_c();
        start = tic();
        img = p.process(rf);
        times_ms(i, 2) = 1e3 * toc(start);
    end
    from_c_ms = median(times_ms(:, 1));
    added_ms = quantile(diff(times_ms, 1, 2), [0.25 0.5 0.75]);
    printf('%s on %s: %.3f ms from C; Octave adds %.3f ms, %.1f%% (quartiles %.3f, %.3f)\n', ...
           name, p.report().device, from_c_ms, added_ms(2), 100 * added_ms(2) / from_c_ms, ...
           added_ms([1 3]));
end
confirm_recursive_rmdir(false);
rmpath(work);
rmdir(work, 's');
