"""One function for each bug of bugs.toml. It raises if the bug is present, and returns if not."""
