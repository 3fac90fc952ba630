function [img, info] = beamform(rf, acquisition, grid, varargin)
    % The complex image of channel data, summed over its transmits.
    %
    %   img = sonopipe.beamform(rf, acquisition, grid)
    %   [img, info] = sonopipe.beamform(rf, acquisition, [], 'f_number', 1.5, 'window', 'hann')
    %
    % RF is [sample, channel, transmit, frame], real or IQ, and IMG is [z, x, frame]. ACQUISITION
    % and GRID are structs with a config's keys. With no GRID the image covers the record, and
    % INFO.grid says where it lies. The names are 'device', 'n_threads' and the keys of the stage
    % beamform. For many calls, keep a sonopipe.Pipeline open instead.
    if nargin < 2
        error('sonopipe:input', 'need rf and acquisition, and usually a grid');
    end
    source = struct('name', 'rf', 'type', 'push');
    source.acquisition = acquisition;
    das = struct();
    if nargin > 2
        das.grid = grid;
    end
    options = {};
    if isa(rf, 'gpuArray')
        device = gpuDevice();
        options = {'device', sprintf('cuda:%d', device.Index - 1)};
    end
    [names, values] = sonopipe.internal.pairs(varargin);
    for i = 1:numel(names)
        if any(strcmp(names{i}, {'device', 'n_threads'}))
            options = [options, names(i), values(i)]; %#ok<AGROW>
        elseif isvarname(names{i}) && ~any(strcmp(names{i}, {'name', 'type', 'input'}))
            das.(names{i}) = values{i};
        else
            error('sonopipe:input', '"%s" is not an option of beamform', names{i});
        end
    end
    p = sonopipe.Pipeline({source}, options{:});
    closer = onCleanup(@() p.close());
    p.add_imaging(rf, das);
    img = p.process(rf);
    if nargout > 1
        info = p.describe();
    end
end
