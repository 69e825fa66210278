"""Looking after an archive: check, back up, merge, prune, and retire or rename hosts."""
