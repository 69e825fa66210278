"""Turn hosts into snapshots: the inventory, the transports, captures and their parsing."""
