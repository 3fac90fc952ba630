function used = usage_now()
    % [resident kB, threads, open files]
    status = fileread('/proc/self/status');
    resident = regexp(status, 'VmRSS:\s*(\d+)', 'tokens', 'once');
    used = [str2double(resident{1}), numel(readdir('/proc/self/task')), ...
            numel(readdir('/proc/self/fd'))];
end
