"""Performs the autograd and compile lines by turning each into Python code and running it.

The modules named `*_helpers` hold what that code calls. An exported script gets the definitions
that it uses from them, so it is the very code that hookproof ran.
"""
