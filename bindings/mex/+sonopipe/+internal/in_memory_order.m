function img = in_memory_order(img, grid)
    % From [z, x, y, frame] to the library's order, in which x runs fastest and z slowest.
    if isfield(grid, 'points_m') || iscell(img) || isstruct(img)
        return
    end
    if isfield(grid, 'y_m') && numel(grid.y_m) == 3 && grid.y_m(3) > 1
        img = permute(img, [2, 3, 1, 4:ndims(img)]);
    else
        img = permute(img, [2, 1, 3:ndims(img)]);
    end
end
