function need_mex()
    if exist('sonopipe_mex', 'file') ~= 3
        error('sonopipe:build', 'sonopipe''s MEX file is not on the path; run sonopipe.build');
    end
end
