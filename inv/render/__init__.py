"""Text for a terminal: a module for each command that needs one, and what they share."""
