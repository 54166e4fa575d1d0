"""Writes a graph as the source of a PyTorch module. Nothing here imports PyTorch.

`module.generate` runs the steps in order: `sized`, `transposes`, `recurrent`, `loops`, and then
`translator` with the functions in `ops`.
"""
