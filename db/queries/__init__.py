"""The SQL that reports need."""
