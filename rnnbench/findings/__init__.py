"""What a run shows, as typed values.

    rows -> selection -> findings -> sentences -> the terminal, the page, a chart's title

A finding is made from rows alone, or is not made. It holds no row, so that whatever words or draws
it cannot come to another conclusion. `words/` has the one wording of each.
"""
