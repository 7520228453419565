"""The Python subjects' rigs, for the families of lines other than the probe hooks'."""
