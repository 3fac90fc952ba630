function load_plugin(file)
    % `sonopipe.load_plugin(file)` loads a stage type from a shared library, for the pipelines that
    % are opened afterwards. It stays loaded until MATLAB quits.
    sonopipe.internal.need_mex();
    sonopipe_mex('load_plugin', sonopipe.internal.text(file, 'plugin'));
end
