function result = verify(varargin)
    % Checks each stage that sonopipe.beamform runs against its float64 reference; see result.ok.
    %
    %   result = sonopipe.verify(rf, acquisition, grid);
    %
    % The arguments are those of sonopipe.beamform, with one frame of RF. For a graph of your own,
    % use the method verify of a sonopipe.Pipeline.
    p = sonopipe.internal.imaging(varargin{:});
    closer = onCleanup(@() p.close());
    result = p.verify(varargin{1});
end
