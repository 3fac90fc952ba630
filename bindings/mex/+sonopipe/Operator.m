classdef Operator < sonopipe.internal.Handle
    % Demodulation and delay and sum as a map that is linear over the reals, with its adjoint.
    %
    %   das = sonopipe.Operator(acquisition, grid, 'n_samples', size(rf, 1), 'f_number', 1.5);
    %   img = das.forward(rf);       % [sample, channel, transmit, frame] to [z, x, frame]
    %   echoes = das.adjoint(img);
    %
    % The other options are 'device', 'n_threads' and the keys of the stage beamform. Samples are
    % complex if the acquisition has a demodulation_frequency_hz. Results are single, and a gpuArray
    % gives a gpuArray. See docs/reference/operator.md.

    properties (SetAccess = private)
        samples_size  % of one frame: [sample, channel, transmit]
        image_size    % of one frame: [z, x], or [z, x, y] for a volume
        grid          % with any axes that were left to the default
    end

    properties (Access = private)
        order  % the dimensions of an image, as they run in the library's memory
        has_complex_samples
        has_complex_images
    end

    methods
        function das = Operator(acquisition, grid, varargin)
            if nargin < 2
                error('sonopipe:input', 'need an acquisition, a grid or [], and ''n_samples''');
            end
            sonopipe.internal.need_mex();
            [names, values] = sonopipe.internal.pairs([{'grid', grid}, varargin]);
            options = struct('device', '', 'n_threads', 0);
            is_key = ~ismember(names, fieldnames(options));
            for i = find(~is_key)
                options.(names{i}) = values{i};
            end
            is_key = is_key & ~cellfun(@(v) isnumeric(v) && isempty(v), values);
            json = sonopipe.internal.encode([{acquisition}, values(is_key)], ...
                                            [{'acquisition'}, names(is_key)]);
            [das.id, text] = sonopipe_mex('open_operator', json, ...
                                          sonopipe.internal.text(options.device, 'device'), ...
                                          options.n_threads);
            about = sonopipe.internal.decode(text);
            for i = 1:numel(about.warnings)
                warning('sonopipe:warning', '%s', about.warnings{i});
            end
            das.grid = about.images.grid;
            das.samples_size = fliplr(reshape(about.samples.shape, 1, []));
            das.has_complex_samples = strcmp(about.samples.dtype, 'complex64');
            das.has_complex_images = strcmp(about.images.dtype, 'complex64');

            % The library's images run x, y, z and then a kept axis. Here z comes first.
            lengths = fliplr(reshape(about.images.shape, 1, []));
            n = numel(lengths) - any(strcmp(about.images.axes{1}, {'transmit', 'channel'}));
            das.order = [2:n, 1, n + 1:numel(lengths)];
            das.image_size = zeros(size(lengths));
            das.image_size(das.order) = lengths;
        end

        function img = forward(das, rf)
            % The image of each frame. RF may be int16, int32, single or double.
            n_frames = count_frames(rf, das.samples_size, 'rf');
            img = das.multiply(reshape(rf, [], n_frames), das.has_complex_samples, false);
            img = reshape(img, [das.image_size(das.order), n_frames]);
            img = ipermute(img, [das.order, numel(das.order) + 1]);
        end

        function rf = adjoint(das, img)
            % The samples for which real(dot(forward(x), img)) is real(dot(x, rf)), whatever x is.
            n_frames = count_frames(img, das.image_size, 'img');
            img = permute(single(img), [das.order, numel(das.order) + 1]);
            rf = das.multiply(reshape(img, [], n_frames), das.has_complex_images, true);
            rf = reshape(rf, [das.samples_size, n_frames]);
        end
    end

    methods (Access = private)
        function out = multiply(das, columns, is_complex, is_adjoint)
            card = 0;
            if isa(columns, 'gpuArray')
                device = gpuDevice();
                card = device.Index - 1;
            end
            % MATLAB drops an imaginary part that is all zero.
            if is_complex && isreal(columns)
                columns = complex(single(columns));
            end
            try
                out = sonopipe_mex('multiply', das.id, columns, card, is_adjoint);
            catch failure
                sonopipe.internal.reword(failure);
            end
        end
    end
end

function n = count_frames(array, frame_size, name)
    lengths = [size(array), ones(1, numel(frame_size))];
    n = lengths(numel(frame_size) + 1);
    if ~isnumeric(array) || ~isequal(lengths(1:numel(frame_size)), frame_size) ...
            || n == 0 || numel(array) ~= n * prod(frame_size)
        error('sonopipe:input', '%s: need numbers of size %s, and perhaps frames behind; got %s', ...
              name, mat2str(frame_size), sonopipe.internal.summary(array));
    end
end
