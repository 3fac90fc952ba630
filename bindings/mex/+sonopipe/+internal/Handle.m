classdef Handle < handle
    % Something that the MEX file holds open.

    properties (Access = protected, Transient)
        id = uint64(0);
    end

    methods
        function close(p)
            % Frees it now, as do `clear mex` and clearing the last variable that holds it.
            if p.id ~= 0
                sonopipe_mex('close', p.id);
                p.id = uint64(0);
            end
        end

        function delete(p)
            p.close();
        end
    end
end
