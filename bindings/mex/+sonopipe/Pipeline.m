classdef Pipeline < sonopipe.internal.Handle
    % A graph of stages that stays open, on the GPU if there is one, between calls.
    %
    %   p = sonopipe.Pipeline({
    %       struct('name', 'rf', 'type', 'push', 'acquisition', acquisition)
    %       struct('name', 'iq', 'type', 'demodulate')
    %       struct('name', 'das', 'type', 'beamform', 'grid', grid)
    %       struct('name', 'sum', 'type', 'accumulate')
    %       struct('name', 'db', 'type', 'log_compress', 'range_db', 50)});
    %   db = p.process(rf);   % [sample, channel, transmit, frame] to [z, x, frame]
    %   iq = p.peek('iq');
    %   p.set('das.f_number', 2, 'rf.acquisition.sound_speed_m_per_s', 1520);
    %   [db, stamps] = p.push(rf, 'timestamp_s', 10);
    %
    % The config is a cell or struct array of stages, a struct with the field `stages`, JSON text,
    % or the name of a JSON file. Names and values may follow it:
    %
    % - 'device' is 'auto', 'cpu', 'cuda' or 'cuda:N'.
    % - 'output' is the stage that process and pull give, by default the last.
    % - 'n_threads' is by default one for each core.
    %
    % The stages for files and sockets (replay, acquire, save, record, image, video and tap) are
    % absent, so that the library cannot clash with MATLAB's HDF5 or libstdc++.

    properties (Access = private, Transient)
        order = [];      % of the output's axes, once it is known
        is_listed;       % then too: outputs are pulled one by one, since their size is not known
        input_grid = {}; % once it is known, the grid of images that are pushed as [z, x], or []
    end

    methods
        function p = Pipeline(config, varargin)
            if nargin < 1
                error('sonopipe:input', 'need a config');
            end
            options = struct('device', '', 'output', '', 'n_threads', 0);
            [names, values] = sonopipe.internal.pairs(varargin);
            for i = 1:numel(names)
                if ~isfield(options, names{i})
                    error('sonopipe:input', ...
                          '%s: unknown option; there are device, output and n_threads', names{i});
                end
                options.(names{i}) = values{i};
            end
            [json, file] = read_config(config);
            device = sonopipe.internal.text(options.device, 'device');
            output = sonopipe.internal.text(options.output, 'output');
            sonopipe.internal.need_mex();
            p.id = sonopipe_mex('open_pipeline', json, file, device, output, options.n_threads);
        end

        function add_imaging(p, rf, keys)
            % Appends the stages that sonopipe.beamform uses to make an image of frames like RF.
            % KEYS is a struct of the keys of the stage beamform.
            if nargin < 3
                keys = struct();
            end
            names = fieldnames(keys);
            values = struct2cell(keys);
            given = ~cellfun(@(v) isnumeric(v) && isempty(v), values);
            json = sonopipe.internal.encode(values(given), names(given));
            rf = p.as_pushed(rf);
            try
                sonopipe_mex('add_imaging', p.id, rf, ready_card(rf), json);
            catch failure
                p.fail(failure, size(rf));
            end
            p.order = [];
        end

        function out = process(p, rf, varargin)
            % The output for each frame of RF, or of images [z, x, frame] if the source has a grid.
            % The first call settles the class, frame size and batch size, so give it as many frames
            % as later calls will have.
            %
            % Below an ensemble, or a stage that emits as it chooses, the last dimension counts the
            % outputs that RF completes, which may be none. A table is a struct of columns, as in
            % `t.x_m`, and several are a struct array.
            %
            % Names and values may follow: 'timestamp_s', and fields such as 'pose'. Each has one
            % value for all the frames, or one for each along its third dimension; a scalar field
            % also takes a vector. The first call declares the fields, and later calls must give
            % exactly those.
            frames = p.as_pushed(rf);
            card = ready_card(frames);
            fields = read_fields(varargin);
            try
                if isempty(p.order)
                    is_irregular = sonopipe_mex('prepare', p.id, frames, card, fields);
                    [info, p.order] = p.describe();
                    p.is_listed = is_irregular || isfield(info, 'columns') || isempty(info.axes);
                end
                if ~p.is_listed
                    out = sonopipe_mex('process', p.id, frames, card, p.order, fields);
                end
            catch failure
                p.order = [];
                p.fail(failure, size(rf));
            end
            if p.is_listed
                out = p.push(rf, varargin{:});
                return
            end
            if ~isempty(card)
                % On a GPU the library writes packed arrays only.
                n = numel(p.order);
                out = permute(out, [n + 1 - p.order, n + 1]);
            end
        end

        function [out, stamps] = push(p, rf, varargin)
            % As process, but on the host. STAMPS has each output's sequence, timestamp_s, level,
            % fields and, for a table, n_overflowed.
            frames = p.as_pushed(rf);
            card = ready_card(frames);
            fields = read_fields(varargin);
            taken = cell(2, 0);
            next = 0;
            try
                while true
                    next = sonopipe_mex('push', p.id, frames, card, next, fields);
                    if next == 0
                        break
                    end
                    taken = [taken, p.pull_all()]; %#ok<AGROW>
                end
            catch failure
                % The frames on their way are still taken, so that the next call starts clean.
                try %#ok<TRYNC>
                    p.pull_all();
                end
                p.fail(failure, size(rf));
            end
            [out, stamps] = join_frames(taken, p.describe());
        end

        function [out, stamps] = flush(p)
            % Ends the stream, and gives what the stages have held back, as push gives outputs.
            info = p.describe();
            sonopipe_mex('flush', p.id);
            [out, stamps] = join_frames(p.pull_all(), info);
        end

        function [out, frame] = pull(p)
            % The next output of a graph whose source is simulate, or [] after the last. FRAME is
            % its stamp, as from push.
            [~, axis_order] = p.describe();
            [out, frame] = sonopipe_mex('pull', p.id, axis_order);
        end

        function [out, frame] = peek(p, stage)
            % Any stage's output for the last frame, on the host.
            stage = sonopipe.internal.text(stage, 'stage');
            [~, axis_order] = p.describe(stage);
            [out, frame] = sonopipe_mex('peek', p.id, stage, axis_order);
        end

        function set(p, varargin)
            % p.set('das.f_number', 1.5, ...) changes all of the keys or none.
            [keys, values] = sonopipe.internal.pairs(varargin);
            sonopipe_mex('set', p.id, sonopipe.internal.encode(values, keys));
            p.order = [];
            p.input_grid = {};
        end

        function value = get(p, key)
            % The value in force of a key such as 'das.f_number'.
            key = sonopipe.internal.text(key, 'key');
            value = sonopipe.internal.decode(sonopipe_mex('get', p.id, key));
        end

        function [info, axis_order] = describe(p, stage)
            % A stage's frames, by default the output's: dtype, quantity, grid or acquisition, and
            % the shape and axes of the array that MATLAB is given.
            if nargin < 2
                stage = '';
            end
            stage = sonopipe.internal.text(stage, 'stage');
            info = sonopipe.internal.decode(sonopipe_mex('describe', p.id, stage));
            if isempty(info.axes)
                axis_order = 1;
                return
            end
            axis_order = matlab_order(info.axes);
            info.axes = reshape(info.axes(axis_order), 1, []);
            info.shape = reshape(info.shape(axis_order), 1, []);
        end

        function result = report(p)
            % Counts and times so far, as --report writes them.
            result = sonopipe.internal.decode(sonopipe_mex('report', p.id));
        end

        function result = verify(p, rf)
            % Every edge against the float64 reference, for one frame; see result.ok.
            % A graph whose source is simulate takes no RF.
            try
                if nargin < 2
                    rf = [];
                    json = sonopipe_mex('verify_source', p.id);
                else
                    rf = p.as_pushed(rf);
                    json = sonopipe_mex('verify', p.id, rf, ready_card(rf));
                end
            catch failure
                p.fail(failure, size(rf));
            end
            result = sonopipe.internal.decode(json);
        end

        function result = focus(p, varargin)
            % p.focus(rf, 'range', [1400, 1650], ...) is sonopipe.focus for this graph, which is left
            % as it is. A graph whose source is simulate takes no RF.
            has_rf = mod(numel(varargin), 2) == 1;
            [names, values] = sonopipe.internal.pairs(varargin(1 + has_rf:end));
            options = sonopipe.internal.encode(values, names);
            try
                if has_rf
                    json = sonopipe_mex('focus', p.id, varargin{1}, ready_card(varargin{1}), options);
                else
                    json = sonopipe_mex('focus_source', p.id, options);
                end
            catch failure
                sonopipe.internal.reword(failure);
            end
            result = sonopipe.internal.decode(json);
            if isfield(result, 'config')
                % It is the last member, and stays text: a struct would lose its lists of one.
                first = strfind(json, '"config":') + numel('"config":');
                result.config = json(first(1):end - 1);
            end
        end
    end

    methods (Access = private)
        % Images come as they are given out, [z, x, frame], unless the source names their axes.
        function frames = as_pushed(p, frames)
            if isempty(p.input_grid)
                p.input_grid = {[]};
                if isempty(p.pushed_key('axes'))
                    p.input_grid = {p.pushed_key('grid')};
                end
            end
            if ~isempty(p.input_grid{1})
                frames = sonopipe.internal.in_memory_order(frames, p.input_grid{1});
            end
        end

        % A key of the stage push, or [] if there is no such stage.
        function value = pushed_key(p, key)
            report = p.report();
            source = report.stages(strcmp({report.stages.type}, 'push'));
            value = [];
            if ~isempty(source)
                value = p.get([source.name '.' key]);
            end
        end

        % Raises the library's error about an array of size LENGTHS in MATLAB's terms.
        function fail(p, failure, lengths)
            hint = '';
            if strcmp(failure.identifier, 'sonopipe:input') && isempty(p.pushed_key('grid'))
                hint = sonopipe.internal.axes_hint(failure.message, lengths, p.pushed_key('axes'));
            end
            sonopipe.internal.reword(failure, hint);
        end

        % A column for each output that is waiting: its data, and its stamp.
        function taken = pull_all(p)
            taken = cell(2, 0);
            [~, axis_order] = p.describe();
            while true
                [out, frame] = sonopipe_mex('pull', p.id, axis_order);
                if isempty(frame)
                    return
                end
                taken(:, end + 1) = {out; frame}; %#ok<AGROW>
            end
        end
    end
end

% The library takes a matrix row by row.
function fields = read_fields(given)
    fields = struct();
    [names, values] = sonopipe.internal.pairs(given);
    for i = 1:numel(names)
        value = values{i};
        if ~isvarname(names{i}) || ~(isnumeric(value) || islogical(value))
            error('sonopipe:input', '"%s": a field needs a plain name, and numbers', names{i});
        elseif islogical(value)
            value = uint8(value);
        end
        fields.(names{i}) = permute(value, [2, 1, 3:ndims(value)]);
    end
end

% Arrays along one more dimension, and tables as a struct array.
function [out, stamps] = join_frames(taken, info)
    stamps = [taken{2, :}];
    if isfield(info, 'columns')
        names = {info.columns.name};
        out = vertcat(cell2struct(cell(numel(names), 0), names, 1), taken{1, :});
        if ~isempty(stamps) && any([stamps.n_overflowed])
            warning('sonopipe:warning', '%d rows did not fit their table, which holds %d', ...
                    sum([stamps.n_overflowed]), info.shape);
        end
    elseif isempty(taken)
        out = zeros([info.shape, 0, 1], 'single');
    else
        out = cat(numel(info.axes) + 1, taken{1, :});
    end
end

function [json, file] = read_config(config)
    json = '';
    file = '';
    if iscell(config) || isfield(config, 'type')
        json = sonopipe.internal.encode({config}, {'stages'});
    elseif isstruct(config) && isscalar(config)
        json = sonopipe.internal.encode(struct2cell(config), fieldnames(config));
    elseif ischar(config) || isa(config, 'string')
        text = sonopipe.internal.text(config, 'config');
        % A Windows editor may have put a byte-order mark first.
        visible = text(double(text) > 32 & double(text) < 127);
        if strncmp(visible, '{', 1) || any(text == newline())
            json = text;
        else
            file = text;
        end
    end
    if isempty(json) && isempty(file)
        error('sonopipe:input', ['config: need a cell of stages, one struct with stages, JSON ' ...
                                 'text or a file name, got %s'], sonopipe.internal.summary(config));
    end
end

% The card of a gpuArray, from 0, once MATLAB's work on it is over; [] for a host array.
function card = ready_card(rf)
    card = [];
    if isa(rf, 'gpuArray')
        device = gpuDevice();
        wait(device);
        card = double(device.Index) - 1;
    end
end

% Depth first, then across, then elevation; other axes run fastest first, as they lie in memory.
% An axis "iq" is the two parts of a complex integer.
function order = matlab_order(names)
    order = find(~strcmp(names(:)', 'iq'));
    order = order(end:-1:1);
    [is_spatial, place] = ismember(names(order), {'z', 'r', 'x', 'angle', 'y'});
    place(~is_spatial) = Inf;
    [~, sorted] = sort(place);
    order = order(sorted(:)');
end
