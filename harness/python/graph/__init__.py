"""The graph file of docs/graph.md, in PyTorch."""
