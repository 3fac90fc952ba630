classdef Producer < sonopipe.internal.Handle
    % Hands frames to the acquire stage of a running `sonopipe run`, through shared memory, or
    % on Windows also to 'tcp://HOST:PORT'.
    %
    %   scanner = sonopipe.Producer('shm://scanner');
    %   sent = scanner.send(frame);
    %
    % Sending never waits. The run may start later, or end and start again. Closing it without
    % finish leaves the run waiting for another producer.

    methods
        function p = Producer(endpoint)
            sonopipe.internal.need_mex();
            p.id = sonopipe_mex('open_producer', sonopipe.internal.text(endpoint, 'endpoint'));
        end

        function sent = send(p, frame, timestamp_s)
            % Copies one frame as it lies in memory. False if it was skipped, because there is no
            % run or no room. Without a timestamp it bears its arrival time.
            if nargin < 3
                timestamp_s = NaN;
            end
            sent = sonopipe_mex('send', p.id, frame, timestamp_s);
        end

        function finish(p)
            % Ends the stream, and with it the run. Over TCP it waits until the run has had it all.
            sonopipe_mex('finish', p.id);
        end
    end
end
