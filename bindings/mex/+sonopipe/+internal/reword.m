function reword(failure, hint)
    % Raises it again, with the library's "float32 [3, 64, 900]" as "900x64x3 single".
    % A HINT on the array's axes takes the place of the library's advice, which is in C's order.
    if ~strncmp(failure.identifier, 'sonopipe:', 9)
        rethrow(failure);
    end
    dtypes = {'int16', 'int32', 'float32', 'float64', 'complex64', 'complex128'};
    classes = {'int16', 'int32', 'single', 'double', 'complex single', 'complex double'};
    pattern = ['((?:complex )?(?:' strjoin(dtypes, '|') ')) \[([\d, ]+)\]'];
    [arrays, between] = regexp(failure.message, pattern, 'tokens', 'split');
    message = between{1};
    for i = 1:numel(arrays)
        name = [classes(strcmp(arrays{i}{1}, dtypes)), arrays{i}(1)];
        lengths = strjoin(fliplr(strsplit(arrays{i}{2}, ', ')), 'x');
        message = [message lengths ' ' name{1} between{i + 1}]; %#ok<AGROW>
    end
    message = strrep(message, '[transmit, channel, sample], and perhaps frames in front', ...
                     '[sample, channel, transmit, frame]');
    if nargin > 1 && ~isempty(hint)
        message = [regexprep(message, ';.*', '') '. ' hint];
    end
    message = strrep(message, ' (--acquisition)', '');
    error(failure.identifier, '%s', message);
end
