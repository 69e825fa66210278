"""The output of tools, of which only the lines that give a field are stored. Bundles share these parsers.

Each module has `SECTION`, the name of its evidence, and `lines`, which finds a value's lines in it.
"""
