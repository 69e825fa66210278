"""The code that runs on a host. It only reads, and leaves all interpretation to the collector.

Standard library only, and Python 3.6: `collector.scan.script` sends these modules as one script.
"""
