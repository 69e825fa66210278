"""Read inventories: which hosts there are, how to reach them, and what is expected of them."""
