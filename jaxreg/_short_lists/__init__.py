"""Short lists of variables: components of a given size, how many are real, and how sure."""
