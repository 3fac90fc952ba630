function [img, info] = beamform(varargin)
    % The complex image of channel data, summed over its transmits.
    %
    %   img = sonopipe.beamform(rf, acquisition, grid);
    %   [whole, info] = sonopipe.beamform(rf, acquisition, [], 'f_number', 1.5, 'window', 'hann');
    %
    % RF is [sample, channel, transmit, frame], real or IQ, and IMG is [z, x, frame]. ACQUISITION
    % and GRID are structs with a config's keys. With no GRID the image covers the record, and
    % INFO.grid says where it lies. The options are 'axes', 'device', 'n_threads' and the keys of
    % the stage beamform. It plans and allocates on every call, so for many frames keep a
    % sonopipe.Pipeline open instead.
    %
    % For RF in another order, 'axes' names its dimensions as size(RF) lists them:
    %
    %   turned = permute(rf, [2, 1, 3]);
    %   img = sonopipe.beamform(turned, acquisition, grid, 'axes', {'channel', 'sample', 'transmit'});
    p = sonopipe.internal.imaging(varargin{:});
    closer = onCleanup(@() p.close());
    img = p.process(varargin{1});
    if nargout > 1
        info = p.describe();
    end
end
