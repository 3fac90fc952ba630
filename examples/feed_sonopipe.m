function feed_sonopipe(RData, timestamp_s)
    % A Verasonics external process: hands a frame of RcvData, untouched, to a running
    % `sonopipe run` whose acquire stage has `like`, and returns at once. With no run, or no room,
    % the frame is skipped. docs/tutorials/verasonics.md has the Process object and the config.
    % Without timestamp_s the frame bears its arrival time; feed_sonopipe_tagged gives the scanner's.
    persistent scanner
    if nargin < 2
        timestamp_s = NaN;
    end
    if isempty(scanner)
        endpoint = getenv('SONOPIPE_ENDPOINT');
        if isempty(endpoint)
            endpoint = 'shm://scanner';
        end
        scanner = sonopipe.Producer(endpoint);
    end
    try
        scanner.send(RData, timestamp_s);
    catch failure
        if ~strcmp(failure.identifier, 'sonopipe:closed')
            rethrow(failure);
        end
        scanner = [];  % after `clear mex`; the next frame connects again
    end
end
