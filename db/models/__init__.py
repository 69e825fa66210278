"""The archive's tables. Only migrations create them; a test holds the two equal."""

from db.models import history, observations, subjects
from db.models.base import METADATA

__all__ = ["METADATA", "history", "observations", "subjects"]
