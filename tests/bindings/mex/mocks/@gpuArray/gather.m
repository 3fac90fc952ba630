function host = gather(g)
    host = g.host;
end
