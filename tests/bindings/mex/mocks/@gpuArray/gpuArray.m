function g = gpuArray(host)
    % A host array under the name of MATLAB's class; see gpu/mxGPUArray.h.
    g = class(struct('host', host), 'gpuArray');
end
