"""Simulated hosts, as root folders behind a real sshd. Nothing in them comes from real hardware."""
