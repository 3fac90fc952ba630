classdef string
    % What sonopipe uses of MATLAB's string arrays, which Octave lacks.
    properties
        items
    end
    methods
        function s = string(items)
            s.items = cellstr(items);
        end
        function yes = isscalar(s)
            yes = isscalar(s.items);
        end
        function yes = ismissing(s)
            yes = false;
        end
        function text = char(s)
            text = char(s.items);
        end
        function items = cellstr(s)
            items = s.items;
        end
    end
end
