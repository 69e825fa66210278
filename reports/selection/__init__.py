"""What a user asks about: which hosts, at what time, and under which conditions."""
