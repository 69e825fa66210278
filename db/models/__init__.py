"""The archive's tables. Only migrations create them, and a test checks that the two agree."""

from db.models import history, observations, subjects
from db.models.base import METADATA

__all__ = ["METADATA", "history", "observations", "subjects"]
