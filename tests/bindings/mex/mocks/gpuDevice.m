classdef gpuDevice
    properties
        Index = 3;
    end
    methods
        function wait(device)
        end
    end
end
