function [names, values] = pairs(given)
    % The two halves of a cell of names and values.
    if mod(numel(given), 2) ~= 0
        error('sonopipe:input', 'options come in pairs, a name and a value; got %d arguments', ...
              numel(given));
    end
    names = given(1:2:end);
    values = given(2:2:end);
    for i = 1:numel(names)
        names{i} = sonopipe.internal.text(names{i}, 'the name of an option');
    end
end
