function stages = imaging(acquisition, grid)
    % From push to the complex image, as a struct array whose items have unlike keys.
    stages = struct('name', {'rf', 'iq', 'das', 'sum'}, ...
                    'type', {'push', 'demodulate', 'beamform', 'accumulate'});
    stages(1).acquisition = acquisition;
    stages(3).grid = grid;
    stages(3).f_number = 0;
end
