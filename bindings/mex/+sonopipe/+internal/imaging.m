function p = imaging(rf, acquisition, grid, varargin)
    % An open pipeline that makes an image of frames like RF. The arguments are sonopipe.beamform's.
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
        elseif strcmp(names{i}, 'axes')
            source.axes = slowest_first(values{i}, ndims(rf));
        elseif isvarname(names{i}) && ~any(strcmp(names{i}, {'name', 'type', 'input'}))
            das.(names{i}) = values{i};
        else
            error('sonopipe:input', '"%s" is not an option of beamform', names{i});
        end
    end
    p = sonopipe.Pipeline({source}, options{:});
    p.add_imaging(rf, das);
end

% From the order of size() to a config's, without the last dimensions of length 1 that MATLAB drops.
function names = slowest_first(names, rank)
    if isa(names, 'string')
        names = cellstr(names);
    end
    if ~iscellstr(names) && ~(isnumeric(names) && isempty(names))
        error('sonopipe:input', ['axes: need a name for each dimension, as in ' ...
                                 '{''channel'', ''sample''}, got %s'], sonopipe.internal.summary(names));
    elseif ~isempty(names)
        names = names(min(rank, end):-1:1);
    end
end
