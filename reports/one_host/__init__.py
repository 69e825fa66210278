"""What inv tells about one host: its health, its main facts, and the life of the host or of a part."""
