"""What schedulers say of nodes."""

from migrations.steps import create_subject

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    create_subject(
        "schedulers",
        {},
        **dict.fromkeys(["name", "node", "state", "reason"], str),
        **dict.fromkeys(["gpus", "gpus_withheld", "replicas", "cpus", "memory_bytes"], int),
        sliced=bool,
    )
