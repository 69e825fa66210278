"""Ways to run the probe's script on a host. Each returns its answer, or raises HostError."""
