"""Performs the stock, autograd and compile lines by turning each into Python code and running it.

The modules named `*_helpers` hold what that code calls. An exported script gets a copy of the parts
that it uses, so it is the very code that hookproof ran.
"""
