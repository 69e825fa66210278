"""All the SQL that reports need. Reports pass a `Connection` on to these functions, and never use it."""

from sqlalchemy import Connection as Connection
