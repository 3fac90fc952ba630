function result = focus(varargin)
    % The sound speed that gives the sharpest image, as `sonopipe focus --json` gives it.
    %
    %   result = sonopipe.focus(rf, acquisition, grid)
    %   result = sonopipe.focus(rf, acquisition, [], 'range', [1400, 1650], 'frame', 2)
    %
    % RESULT.best is [] unless RESULT.verdict is 'peak'. The names are 'key', 'range', 'frame' (from
    % 0), 'fixed_waves' and 'print_config', and those of sonopipe.beamform. With 'print_config',
    % RESULT.config is the JSON text of the graph with the best value. For a graph of your own, use
    % the method focus of a sonopipe.Pipeline. With 'map', true it estimates the speed at each place
    % instead, as RESULT.sound_speed_map.
    [names, values] = sonopipe.internal.pairs(varargin(4:end));
    options = [names; values];
    is_own = ismember(names, {'key', 'range', 'frame', 'fixed_waves', 'print_config', 'map'});
    p = sonopipe.internal.imaging(varargin{1:min(3, end)}, options{:, ~is_own});
    closer = onCleanup(@() p.close());
    result = p.focus(varargin{1}, options{:, is_own});
end
