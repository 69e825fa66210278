"""The code that runs on a host. It reads; it does not interpret.

Standard library only, and Python 3.6: `collector.scan.script` sends these modules as one script.
"""
