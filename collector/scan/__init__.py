"""Ways to run the probe's script on a host. Each returns its answer, or raises HostError.

Each asks for the script at the last moment, since the script knows how much time is left.
"""
