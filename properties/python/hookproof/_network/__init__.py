"""The subject for networks in Python. docs/networks.md is the manual.

`library.py` is what the engine calls. `lines.py` has a function for each line of a program, and
each of those works on one `State`.
"""
