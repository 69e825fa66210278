"""A versioned table for each subject, with a typed column for each field that its record declares."""

from typing import Any

from sqlalchemy import Boolean, Double, Text
from sqlalchemy.orm import mapped_column

from collector.facts import Record
from collector.records import SUBJECTS
from db.models.base import Int64
from db.models.history import Facts

COLUMN_TYPES: dict[type, Any] = {str: Text(), int: Int64, float: Double(), bool: Boolean()}


def _model(subject: type[Record]) -> type[Facts]:
    columns = {
        name: mapped_column(
            COLUMN_TYPES[subject.declared()[name].value_type], nullable=name not in subject.keys
        )
        for name in subject.stored()
    }
    return type(f"{subject.__name__}Row", (Facts,), {"__tablename__": subject.table, **columns})


MODELS = {subject: _model(subject) for subject in SUBJECTS}
