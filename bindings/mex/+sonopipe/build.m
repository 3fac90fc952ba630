function file = build(folder)
    % Compiles sonopipe's MEX file, with MATLAB's mex or Octave's mkoctfile.
    %
    % `sonopipe.build` puts it beside the package. If you cannot write there,
    % `sonopipe.build(folder)` puts it in FOLDER, and adds that to the path.
    %
    % The MEX file takes gpuArrays if the Parallel Computing Toolbox is installed. If neither
    % mwgpumexbinder nor mwgpu can be linked, it warns and builds for host arrays alone, which are
    % still imaged on the GPU.
    root = fileparts(fileparts(mfilename('fullpath')));
    if nargin < 1
        folder = root;
    end
    folder = sonopipe.internal.text(folder, 'folder');
    library = find_library(root);
    if ~isfolder(folder) && ~mkdir_quietly(folder)
        error('sonopipe:build', 'cannot make the folder "%s"', folder);
    end

    % Both compilers go through a shell, so they are shown none of the user's paths.
    work = tempname();
    mkdir(work);
    run_path = getenv('LD_RUN_PATH');
    restorer = onCleanup(@() clean_up(work, run_path));
    setenv('LD_RUN_PATH', fileparts(library));
    sources = {'fields.c', 'gateway.c', 'gpu.c', 'operator.c', 'pipeline.c', 'producer.c', ...
               'values.c'};
    for name = [sources, {'gateway.h', 'sonopipe.h', 'sonopipe_operator.h', ...
                          'sonopipe_producer.h'}]
        copy(fullfile(root, 'src', name{1}), fullfile(work, name{1}));
    end
    if ispc()
        words = windows_libraries(fileparts(root), work);
    else
        words = linux_libraries(root, library, work);
    end
    name = ['sonopipe_mex.' mexext()];
    compile(fullfile(work, name), [fullfile(work, sources), words]);

    clear('sonopipe_mex');
    if ispc()
        copy_dlls(fileparts(library), folder);
    end
    file = fullfile(folder, name);
    copy(fullfile(work, name), file);
    addpath(folder);
    rehash();
end

function words = linux_libraries(root, library, work)
    ring = fullfile(work, 'libsonopipe_ring.a');
    copy(fullfile(root, 'src', 'libsonopipe_ring.a'), ring);
    copy(library, fullfile(work, 'libsonopipe_core.so'));
    words = {ring, ['-L' work], '-lsonopipe_core', '-lrt', '-lm'};
end

function words = windows_libraries(top, work)
    words = {'-DSONO_MEX_TCP=1', '-D__USE_MINGW_ANSI_STDIO=1'};
    for name = {'sonopipe_core', 'sonopipe_producer'}
        words{end + 1} = fullfile(work, [name{1} '.lib']);
        copy(fullfile(top, 'lib', ['lib' name{1} '.dll.a']), words{end});
    end
end

% Windows looks for a MEX file's DLLs beside it. One that is loaded cannot be replaced, so those that
% are there already are left alone.
function copy_dlls(from, to)
    for entry = reshape(dir(fullfile(from, '*.dll')), 1, [])
        [source, target] = deal(fullfile(from, entry.name), fullfile(to, entry.name));
        if ~isfile(target) || ~isequal(read_bytes(source), read_bytes(target))
            copy(source, target);
        end
    end
end

% The build folder holds it beside mex/, and an installed tree beside sonopipe/mex/. The zip for
% Windows has it in bin/.
function library = find_library(root)
    if ispc()
        library = fullfile(fileparts(root), 'bin', 'sonopipe_core.dll');
        if ~isfile(library)
            error('sonopipe:build', 'there is no "%s"; unpack the whole zip file', library);
        end
        return
    end
    for folder = {fileparts(root), fileparts(fileparts(root))}
        library = fullfile(folder{1}, 'libsonopipe_core.so.0');
        if isfile(library)
            return
        end
    end
    error('sonopipe:build', ['there is no libsonopipe_core.so.0 above "%s"; run `make build`, ' ...
                             'and put build/mex on the path'], root);
end

function compile(target, words)
    try
        if is_octave()
            % Not -R2018a: with it Octave 7 gives complex arrays half the memory they need.
            [output, status] = mkoctfile('--mex', '-o', target, words{:});
            assert(status == 0, 'mkoctfile failed. %s', output);
        else
            compile_in_matlab([{'-R2018a', '-silent', 'CFLAGS=$CFLAGS -std=gnu11', ...
                                '-output', target}, words]);
        end
    catch failure
        error('sonopipe:build', '%s', failure.message);
    end
end

function compile_in_matlab(words)
    causes = {};
    for gpu = gpu_flags()
        try
            mex(words{:}, gpu{1}{:});
            return
        catch failure
            causes{end + 1} = sprintf('With %s: %s', gpu{1}{end}, failure.message);
        end
    end
    mex(words{:});
    if ~isempty(causes)
        warning('sonopipe:warning', ['the MEX file takes no gpuArray, since that part could ' ...
                                     'not be built; host arrays still run on the GPU. %s'], ...
                strjoin(causes, ' '));
    end
end

% One set of flags for each library that may hold the mxGPU functions, to be tried in turn. Recent
% releases of MATLAB have them in mwgpumexbinder, and older ones in mwgpu.
function sets = gpu_flags()
    sets = {};
    for toolbox = {'distcomp', 'parallel'}
        headers = fullfile(matlabroot(), 'toolbox', toolbox{1}, 'gpu', 'extern', 'include');
        if isfile(fullfile(headers, 'gpu', 'mxGPUArray.h'))
            flags = {'-DSONO_MEX_GPU', ['-I' headers], ...
                     ['-L' fullfile(matlabroot(), 'bin', computer('arch'))]};
            sets = {[flags, {'-lmwgpumexbinder'}], [flags, {'-lmwgpu'}]};
        end
    end
end

function bytes = read_bytes(file)
    [in, cause] = fopen(file, 'r');
    if in < 0
        error('sonopipe:build', '"%s": %s', file, cause);
    end
    bytes = fread(in, Inf, '*uint8');
    fclose(in);
end

% To a new file, because another process may have the old one loaded.
function copy(from, to)
    bytes = read_bytes(from);
    if isfile(to) && is_octave()
        [~] = unlink(to);
    elseif isfile(to)
        delete(to);
    end
    [out, cause] = fopen(to, 'w');
    if out < 0
        error('sonopipe:build', '"%s": %s; give sonopipe.build a folder of your own', to, cause);
    end
    n_written = fwrite(out, bytes);
    if fclose(out) ~= 0 || n_written ~= numel(bytes)
        error('sonopipe:build', '"%s": could not write all of it', to);
    end
end

function made = mkdir_quietly(folder)
    [made, ~] = mkdir(folder);
end

function clean_up(work, run_path)
    setenv('LD_RUN_PATH', run_path);
    if is_octave()
        confirm_recursive_rmdir(false, 'local');
    end
    [~] = rmdir(work, 's');
end

function yes = is_octave()
    yes = exist('OCTAVE_VERSION', 'builtin') ~= 0;
end
