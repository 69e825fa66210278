"""Observations in: store them, and derive their hosts' history."""
