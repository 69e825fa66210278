"""The archive's tables. Only migrations create them; a test holds the two equal.

They are SQLAlchemy's typed Core tables: mapping them with its ORM would add a third to every command.
"""

from db.models import history, record, subjects
from db.models.base import METADATA

__all__ = ["METADATA", "history", "record", "subjects"]
