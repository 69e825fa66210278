"""What inv tells about one host: its health, its main facts, and its life or that of one of its parts."""
