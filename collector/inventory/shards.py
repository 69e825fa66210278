"""Share a fleet out among collectors."""

import hashlib
import re
from typing import NamedTuple, Self

from collector.errors import InputError


class Shard(NamedTuple):
    number: int
    of: int

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch("([0-9]{1,6})/([0-9]{1,6})", text)
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise InputError(f'--shard takes K/N, from 1/N to N/N, not "{text}"')
        return cls(int(found[1]), int(found[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"

    def has(self, host: str) -> bool:
        """Hash only the name, so that other hosts may come and go. Every release must use this same hash."""
        return int.from_bytes(hashlib.sha256(host.encode()).digest()[:8]) % self.of == self.number - 1
