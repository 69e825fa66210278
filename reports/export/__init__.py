"""Tables and documents for other programs."""
