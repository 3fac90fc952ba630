function words = summary(value)
    % As in "3x2 double".
    lengths = sprintf('%dx', size(value));
    words = [lengths(1:end - 1) ' ' class(value)];
end
