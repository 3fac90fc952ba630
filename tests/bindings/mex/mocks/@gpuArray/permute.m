function g = permute(g, order)
    g.host = permute(g.host, order);
end
