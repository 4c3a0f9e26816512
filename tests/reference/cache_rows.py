"""Reordering a decoder's cache after a step of beam search."""


def copy_parents(cache, parents, n_filled):
    """Give each beam its parent's rows of a `[planes, beams, heads, positions, size]` cache. No parent moves."""
    for plane in range(cache.shape[0]):
        for beam in range(cache.shape[1]):
            if parents[beam] != beam:
                for head in range(cache.shape[2]):
                    for position in range(n_filled):
                        for index in range(cache.shape[4]):
                            cache[plane, beam, head, position, index] = cache[
                                plane, parents[beam], head, position, index
                            ]
