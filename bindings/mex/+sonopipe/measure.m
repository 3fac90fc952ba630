function result = measure(img, grid, varargin)
    % Indications, widths of points and contrast of regions, as `sonopipe measure --json` gives
    % them.
    %
    %   result = sonopipe.measure(img, grid, 'point', [1e-3, 20e-3]);  % a row [x, z] for each point
    %   fprintf('%.2f mm wide\n', 1e3 * result.points(1).lateral_width_m);
    %   region.target.disk = [1e-3, 20e-3, 1e-3];
    %   region.around.ring = [1e-3, 20e-3, 2e-3, 4e-3];
    %   result = sonopipe.measure(img, grid, 'region', region);
    %   fprintf('%.1f dB\n', result.contrasts(1).contrast_db);
    %
    % IMG is as sonopipe.beamform or a pipeline gives it, and places are in metres. With no point or
    % region, the brightest point is measured. GRID is a config's grid, and a real image is then an
    % envelope; or it is what a pipeline's describe gives, which also says what the values are.
    %
    % The options are 'point', 'radius', 'region', 'frame' (from 0), 'view', 'indications', 'drop'
    % and 'threshold' (in dB), 'within' ([x1, x2, z1, z2]), 'quantity' ('magnitude', 'power',
    % 'decibels' or 'signal') and 'level', which 0 dB stands for. See
    % docs/howto/quality.md#sonopipe-measure.
    if nargin < 2 || ~isstruct(grid) || ~isscalar(grid)
        error('sonopipe:input', 'need an image, and its grid as one struct');
    end
    description = struct('grid', grid);
    if isfield(grid, 'dtype')
        description = grid;
    end
    description = rmfield(description, intersect(fieldnames(description), {'outline_m', 'fields'}));
    if isfield(description, 'axes')
        % The library lists axes slowest first, so any that is not the grid's comes first.
        description.axes = fliplr(description.axes);
    end
    [names, values] = sonopipe.internal.pairs(varargin);
    describes = ismember(names, {'quantity', 'level'});
    for i = find(describes)
        description.(names{i}) = values{i};
    end
    if isa(img, 'gpuArray')
        img = gather(img);
    end
    if isfield(description, 'grid')
        img = sonopipe.internal.in_memory_order(img, description.grid);
    end
    sonopipe.internal.need_mex();
    try
        json = sonopipe_mex('measure', img, ...
                            sonopipe.internal.encode(struct2cell(description), fieldnames(description)), ...
                            sonopipe.internal.encode(values(~describes), names(~describes)));
    catch failure
        % The library's shapes are those of the permuted image, so they are given here instead.
        if strncmp(failure.message, 'shape:', 6) || ~isempty(strfind(failure.message, ': shape:'))
            error('sonopipe:input', ['shape: the image does not fit the grid; need [z, x, frame], ' ...
                                     '[z, x, y, frame], [r, angle, frame] or [point, frame]']);
        end
        rethrow(failure);
    end
    result = sonopipe.internal.decode(json);
end
