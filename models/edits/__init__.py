"""Small changes to the datapath's graph, each of which one wrong token could make."""
