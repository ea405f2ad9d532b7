"""The datapath as an expression graph, which is derived by running it on symbols."""
