"""History in, answers out."""
