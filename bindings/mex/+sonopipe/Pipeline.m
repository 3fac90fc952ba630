classdef Pipeline < sonopipe.internal.Handle
    % A graph of stages that stays open, on the GPU if there is one, between calls.
    %
    %   p = sonopipe.Pipeline(config);
    %   img = p.process(rf);   % [sample, channel, transmit, frame] to [z, x, frame]
    %   iq = p.peek('iq');
    %
    % CONFIG is a cell or struct array of stages, a struct with the field `stages`, JSON text, or
    % the name of a JSON file. Names and values may follow it:
    %
    %   'device'     'auto', 'cpu', 'cuda' or 'cuda:N'
    %   'output'     the stage that process and pull give; default the last
    %   'n_threads'  default one for each core

    properties (Access = private, Transient)
        order = [];  % of the output's axes, once it is known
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
            try
                sonopipe_mex('add_imaging', p.id, rf, ready_card(rf), json);
            catch failure
                sonopipe.internal.reword(failure);
            end
            p.order = [];
        end

        function out = process(p, rf)
            % The output for each frame of RF. The first call settles class and frame size.
            % Below an ensemble, the last dimension counts those that RF completes, which may be none.
            card = ready_card(rf);
            try
                if isempty(p.order)
                    sonopipe_mex('prepare', p.id, rf, card);
                    [~, p.order] = p.describe();
                end
                out = sonopipe_mex('process', p.id, rf, card, p.order);
            catch failure
                p.order = [];
                sonopipe.internal.reword(failure);
            end
            if ~isempty(card)
                % On a GPU the library writes packed arrays only.
                n = numel(p.order);
                out = permute(out, [n + 1 - p.order, n + 1]);
            end
        end

        function [out, frame] = pull(p)
            % The next output of a graph whose source is simulate, or [] after the last.
            % FRAME has its sequence, timestamp_s and level.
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
                    json = sonopipe_mex('verify_source', p.id);
                else
                    json = sonopipe_mex('verify', p.id, rf, ready_card(rf));
                end
            catch failure
                sonopipe.internal.reword(failure);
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
