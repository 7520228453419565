"""Checks a user's own network. docs/networks.md is the manual.

The modules named `*_helpers` perform a program's lines and compare its tensors. An exported script
gets a copy of the parts that it uses, so they use nothing else of hookproof's.
"""
