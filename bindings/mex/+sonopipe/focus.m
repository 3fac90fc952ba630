function result = focus(varargin)
    % The sound speed that gives the sharpest image, as `sonopipe focus --json` gives it.
    %
    %   sweep = sonopipe.focus(rf, acquisition, grid, 'range', [1450, 1650, 7]);
    %   fprintf('%s at %.0f m/s\n', sweep.verdict, sweep.best);
    %
    % RESULT.best is [] unless RESULT.verdict is 'peak'. The options are 'key', 'range', 'frame'
    % (from 0), 'fixed_waves' and 'print_config', and those of sonopipe.beamform. With
    % 'print_config', RESULT.config is the JSON text of the graph with the best value. With 'map',
    % true it estimates the speed at each place instead, as RESULT.sound_speed_map. For a graph of
    % your own, use the method focus of a sonopipe.Pipeline.
    [names, values] = sonopipe.internal.pairs(varargin(4:end));
    options = [names; values];
    is_own = ismember(names, {'key', 'range', 'frame', 'fixed_waves', 'print_config', 'map'});
    p = sonopipe.internal.imaging(varargin{1:min(3, end)}, options{:, ~is_own});
    closer = onCleanup(@() p.close());
    result = p.focus(varargin{1}, options{:, is_own});
end
