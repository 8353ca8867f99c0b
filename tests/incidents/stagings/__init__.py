"""The stagings, a file for each family of mechanisms."""
