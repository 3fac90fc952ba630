classdef Producer < sonopipe.internal.Handle
    % Hands frames to the acquire stage of a running `sonopipe run`, through shared memory, or on
    % Windows also to 'tcp://HOST:PORT'.
    %
    %   scanner = sonopipe.Producer('shm://example');
    %   sent = scanner.send(rf);
    %   scanner.finish();
    %
    % Sending never waits, and the run counts the frames that are skipped. The run may start later,
    % or end and start again. Closing it without finish leaves the run waiting for another producer.
    %
    % For a Verasonics scanner, follow docs/tutorials/verasonics.md. examples/feed_sonopipe.m sends
    % each frame of RcvData to 'shm://scanner', or to the environment variable SONOPIPE_ENDPOINT,
    % and reconnects after `clear all`. If your script turns on the scanner's time tags, use
    % examples/feed_sonopipe_tagged.m, which stamps each frame with its first tag, in steps of 25
    % microseconds. The tags stay in the first two samples.

    methods
        function p = Producer(endpoint)
            sonopipe.internal.need_mex();
            p.id = sonopipe_mex('open_producer', sonopipe.internal.text(endpoint, 'endpoint'));
        end

        function sent = send(p, frame, timestamp_s)
            % Copies one frame as it lies in memory. False if it was skipped, because there is no
            % run or no room. Without a timestamp it bears its arrival time. A frame of the wrong
            % size or class is an error.
            if nargin < 3
                timestamp_s = NaN;
            end
            sent = sonopipe_mex('send', p.id, frame, timestamp_s);
        end

        function finish(p)
            % Ends the stream, and with it the run. Over TCP it waits up to 10 s for the last frames
            % to be taken.
            sonopipe_mex('finish', p.id);
        end
    end
end
