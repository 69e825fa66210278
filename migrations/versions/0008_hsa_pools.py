"""HSA's memory pools and NUMA nodes, the first processor of a cache, and OpenMP's default device."""

from migrations.steps import add_columns, create_subject

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    add_columns("hosts", hsa_pools=int, omp_default_device=str)
    add_columns("agents", hsa_numa_node=int)
    add_columns("caches", processor_id_low=int)
    create_subject("pools", {"component": str, "pool": str}, kind=str, size_bytes=int, kernarg=bool)
