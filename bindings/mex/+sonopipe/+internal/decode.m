function value = decode(json)
    % jsondecode, but a list of objects is always a struct array, with [] for what one lacks.
    value = unify(jsondecode(json));
end

function value = unify(value)
    if iscell(value) && ~isempty(value) && all(cellfun(@isstruct, value))
        rows = value;
        value = repmat(struct(), numel(rows), 1);
        for i = 1:numel(rows)
            for name = fieldnames(rows{i})'
                value(i).(name{1}) = rows{i}.(name{1});
            end
        end
    end
    if isstruct(value)
        for i = 1:numel(value)
            for name = fieldnames(value)'
                value(i).(name{1}) = unify(value(i).(name{1}));
            end
        end
    end
end
