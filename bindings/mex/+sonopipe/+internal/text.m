function out = text(value, key)
    % A row of char, from that or from one string.
    out = value;
    if isa(value, 'string') && isscalar(value) && ~ismissing(value)
        out = char(value);
    end
    if ~ischar(out) || ~(isrow(out) || isempty(out)) || any(out == 0)
        error('sonopipe:input', '%s: need text, got %s', key, sonopipe.internal.summary(value));
    end
end
