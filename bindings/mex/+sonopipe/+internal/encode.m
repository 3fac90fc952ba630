function json = encode(values, keys)
    % A JSON object of these keys, which may be dotted paths.
    %
    % jsonencode will not do: MATLAB cannot tell a list of one from its item, so only the key says
    % which is meant; and it rounds numbers, and writes Inf as null, which means a silent element.
    json = encode_object(values, keys, '');
end

% How many levels of brackets the value of a key needs, even when it has one item.
function n = depth(key)
    switch key
        case {'positions_m', 'normals', 'points_m', 'pairs', 'expected_poses'}
            n = 2;
        case {'stages', 'scatterers', 'clouds', 'inclusions', 'vessels', ...
              'shape', 'axes', 'elements', 'dead_elements', ...
              'channel_elements', 'along', 'delays_s', 'apodization', ...
              'pulse', 'impulse_response', 'field_of_view_m', ...
              'depth_m', 'time_s', 'layers', 'tables', 'subsequences', 'fields'}
            n = 1;
        otherwise
            n = 0;
    end
end

function json = encode_object(values, keys, prefix)
    members = cell(1, numel(keys));
    for i = 1:numel(keys)
        key = regexprep(keys{i}, '.*\.', '');
        members{i} = [quote(keys{i}) ':' encode_value(values{i}, key, [prefix keys{i}])];
    end
    json = ['{' strjoin(members, ',') '}'];
end

function json = encode_value(value, key, where)
    if isa(value, 'string') && ~isscalar(value)
        value = cellstr(value);
    end
    if ischar(value) || isa(value, 'string')
        json = quote(sonopipe.internal.text(value, where));
        if any(strcmp(key, {'axes', 'tables'}))
            json = ['[' json ']'];
        end
    elseif isstruct(value) && isscalar(value) && depth(key) == 0
        % A struct array fills the fields that an item was not given with [].
        names = fieldnames(value);
        values = struct2cell(value);
        given = ~cellfun(@(v) isnumeric(v) && isempty(v), values);
        json = encode_object(values(given), names(given), [where '.']);
    elseif isstruct(value)
        json = encode_list(num2cell(value), where);
    elseif iscell(value)
        json = encode_list(value, where);
    elseif islogical(value) && isscalar(value) && depth(key) == 0
        words = {'false', 'true'};
        json = words{1 + value};
    elseif isnumeric(value) || (islogical(value) && strcmp(key, 'apodization'))
        json = encode_numbers(value, depth(key), where);
    else
        refuse(where, 'numbers, text, true or false, a struct or a cell', value);
    end
end

function json = encode_list(items, where)
    if ~isvector(items) && ~isempty(items)
        refuse(where, 'a row or a column', items);
    end
    parts = cell(1, numel(items));
    for i = 1:numel(items)
        parts{i} = encode_value(items{i}, '', sprintf('%s(%d)', where, i));
    end
    json = ['[' strjoin(parts, ',') ']'];
end

% A row or a column is a list, and a matrix is a list of its rows.
function json = encode_numbers(value, n_levels, where)
    if isa(value, 'gpuArray')
        value = gather(value);
    end
    if ~isreal(value)
        error('sonopipe:input', '%s: need real numbers, got complex ones', where);
    elseif ~ismatrix(value)
        refuse(where, 'a vector or a matrix', value);
    elseif any(isinf(value(:)))
        error('sonopipe:input', '%s: need finite numbers, got Inf', where);
    elseif isempty(value)
        json = '[]';
        return
    end
    if isvector(value)
        value = reshape(value, 1, []);
    end
    row = [repmat('%.17g,', 1, size(value, 2) - 1) '%.17g'];
    if ~isscalar(value) || n_levels > 0
        row = ['[' row ']'];
    end
    json = sprintf([row ','], full(double(value))');
    json = regexprep(json(1:end - 1), '-?N(aN|A)', 'null');
    if size(value, 1) > 1 || n_levels > 1
        json = ['[' json ']'];
    end
end

function json = quote(text)
    json = strrep(strrep(text, '\', '\\'), '"', '\"');
    for code = unique(double(json(double(json) < 32)))
        json = strrep(json, char(code), sprintf('\\u%04x', code));
    end
    json = ['"' json '"'];
end

function refuse(where, wanted, value)
    error('sonopipe:input', '%s: need %s, got %s', where, wanted, sonopipe.internal.summary(value));
end
