function feed_sonopipe_tagged(RData)
    % feed_sonopipe for a Verasonics script that has turned time tagging on. The frame's timestamp is
    % the tag of its first acquisition.
    %
    % A tag replaces the first two samples. It is a 32-bit count of 25 microseconds, with its low half
    % first, and starts again from 0 after 29.8 hours.
    persistent last_count n_wraps
    count = double(typecast(RData(1:2, 1), 'uint32'));
    if isempty(last_count)
        n_wraps = 0;
    elseif last_count - count > 0.99 * 2^32
        n_wraps = n_wraps + 1;
    end
    last_count = count;
    feed_sonopipe(RData, (n_wraps * 2^32 + count) * 25e-6);
end
