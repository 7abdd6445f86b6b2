"""Runs replicheck's calls on a real framework.

A call contains the whole state and the batches, and its answer returns the state. Only the
framework's objects are kept between calls, and each call overwrites their values.
"""
