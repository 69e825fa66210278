"""Divide a fleet among several collectors."""

import hashlib
import re
from typing import NamedTuple, Self

from collector.errors import InputError


class Shard(NamedTuple):
    """One collector's share of the hosts: share `number` out of `of`, counted from 1."""

    number: int
    of: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse the value of --shard, such as "2/4"."""
        numbers = re.fullmatch("([0-9]{1,6})/([0-9]{1,6})", text)
        if not numbers or not 1 <= int(numbers[1]) <= int(numbers[2]):
            raise InputError(f'--shard takes K/N, from 1/N to N/N, not "{text}"')
        return cls(int(numbers[1]), int(numbers[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"

    def has(self, host: str) -> bool:
        """Return whether a host belongs to this shard.

        Only the name is hashed, so other hosts can come and go. Every release must use this same hash.
        """
        return int.from_bytes(hashlib.sha256(host.encode()).digest()[:8]) % self.of == self.number - 1
