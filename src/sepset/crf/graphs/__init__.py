"""CRFs on graphs and grids that differ between examples.

`examples` checks what the user gave, and `reading` finds what all its parts share. `batches` joins
small examples into one disjoint graph, `likelihoods` scores a batch by one of three methods,
`shares` sums those of one part, `training` minimises the whole, and `model` is what users see.
"""
