"""Hosts in, snapshots out: the inventory, transports, captures and their meaning."""
