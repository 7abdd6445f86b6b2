"""Lets one run follow another, so that each step of both begins with the same state.

The leading run stores its weights and gradients. The following run measures how far its own are
from them, and then takes them. So rounding does not grow, in the optimizer's state either.
"""
