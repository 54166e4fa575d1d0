"""Generates a CPU kernel for a recurrent cell. The files, in the order in which to read them:

    terms       one step, as vectors that each row of the batch has
    operators   the C and the derivative of each kind of term
    lowering    a step's graph, rewritten as terms by the `rules`, as one `row` sees it
    backward    the step, differentiated
    row_work    C for all that a row computes between two matrix products
    stages      C for a step: that work and those products in turn, in `buffers`
    source      C for the two loops; `header.c` has the products and the functions that they call
    build       the compiler and the cache
    call        the kernel, called on NumPy arrays

It needs only NumPy.
"""
