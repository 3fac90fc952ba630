function hint = axes_hint(message, lengths, stated)
    % Advice for channel data that was refused with MESSAGE, if its size, LENGTHS, suggests another
    % order of dimensions than was used; otherwise ''. STATED is the source's `axes`, or [].
    hint = '';
    roles = {'sample', 'channel', 'transmit'};
    used = roles;
    if ~isempty(stated)
        used = fliplr(reshape(cellstr(stated), 1, []));
    end
    fitting = regexp(message, '"axes": \[([^\]]*)\]', 'tokens', 'once');
    if isempty(fitting)
        likely = guess_axes(message, lengths, used, roles);
    else
        likely = fliplr(regexp(fitting{1}, '\w+', 'match'));
        used = [roles, {'frame'}];
    end
    n = min(numel(likely), numel(used));
    if n && (~isequal(likely, used(1:n)) || ~isempty(fitting))
        hint = sprintf(['This %s array was read as [%s]. If it is [%s], give sonopipe.beamform ' ...
                        '''axes'', {''%s''}, or give a push stage the axes {''%s''}'], ...
                       regexprep(sprintf('%dx', lengths), 'x$', ''), strjoin(used(1:n), ', '), ...
                       strjoin(likely, ', '), strjoin(likely, ''', '''), ...
                       strjoin(fliplr(likely), ''', '''));
    end
    if ~isempty(strfind(message, 'photoacoustic records'))
        hint = [hint '. ''wavelength'' is like ''frame'', and ''transmit'' gives one image of them all'];
    end
end

function likely = guess_axes(message, lengths, used, roles)
    % The library finds the axes that fit unless some were stated. Then this goes by its message.
    likely = {};
    n = min(3, numel(lengths));
    count = regexp(message, '(?:has|describes) (\d+) (element|transmit)', 'tokens', 'once');
    if isempty(count) || numel(used) < n || ~all(ismember(used(1:n), roles))
        return
    end

    % One dimension has the length that the acquisition asks for. The longest other is the samples.
    known = roles{2 + strcmp(count{2}, 'transmit')};
    match = find(lengths(1:n) == str2double(count{1}), 1);
    if isempty(match) && isequal(count(:)', {'1', 'transmit'}) && numel(lengths) == 3
        known = 'frame';
        match = find(strcmp(used(1:n), 'transmit'));
    end
    if isempty(match)
        return
    end
    [~, order] = sort(lengths(1:n), 'descend');
    others = roles(~strcmp(roles, known));
    likely = cell(1, n);
    likely([match, order(order ~= match)]) = [{known}, others(1:n - 1)];
end
