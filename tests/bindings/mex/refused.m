function refused(call, words, identifier)
    % Checks that the call raises this error, with these words in its message.
    if nargin < 3
        identifier = 'sonopipe:input';
    end
    try
        call();
    catch failure
        assert(strcmp(failure.identifier, identifier) && any(strfind(failure.message, words)), ...
               '%s gave "%s": %s', func2str(call), failure.identifier, failure.message);
        return
    end
    error('%s was not refused', func2str(call));
end
