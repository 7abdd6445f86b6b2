"""Turns an `nn.Module` into the graph file of docs/graph.md, and runs the module for the check."""
