"""Tools that every model shares: input checks, compilation, the array tape and optimisers."""
