"""The archive's table of runs."""

from datetime import datetime

import sqlalchemy as sa
from sqlmodel import Field

from sagas.sql.database import Table

# Compared byte by byte, as Redis does, so that both stores list and match prefixes alike.
Name = sa.String().with_variant(sa.String(collation="C"), "postgresql")
Moment = sa.DateTime(timezone=True)


class RunRow(Table, table=True):
    """A run as it was when it last ended."""

    __tablename__ = "sagas_runs"
    __table_args__ = (
        sa.Index("sagas_runs_key", "namespace", "key", "run_id"),
        sa.Index("sagas_runs_status", "namespace", "status", "run_id"),
        sa.Index("sagas_runs_saga", "namespace", "saga", "run_id"),
        sa.Index("sagas_runs_reason", "namespace", "reason_code", "run_id"),
    )

    namespace: str = Field(sa_column=sa.Column(Name, primary_key=True))
    run_id: str = Field(sa_column=sa.Column(Name, primary_key=True))
    key: str | None = Field(sa_column=sa.Column(Name))
    saga: str = Field(sa_column=sa.Column(Name, nullable=False))
    status: str = Field(sa_column=sa.Column(Name, nullable=False))
    reason_code: str | None = Field(sa_column=sa.Column(Name))
    version: int
    started_at: datetime = Field(sa_column=sa.Column(Moment, nullable=False))
    ended_at: datetime = Field(sa_column=sa.Column(Moment, nullable=False))
    plan_hash: str = Field(sa_column=sa.Column(Name, nullable=False))
    format: int
    commits: int
    head: str = Field(sa_column=sa.Column(Name, nullable=False))
    """The hash of its last commit."""
    redacted: int
    """The version up to which its payloads are erased, or 0."""
    header: str = Field(sa_column=sa.Column(sa.Text, nullable=False))
    """The engine's own record, as Redis held it."""


class PlanRow(Table, table=True):
    __tablename__ = "sagas_plans"

    namespace: str = Field(sa_column=sa.Column(Name, primary_key=True))
    plan_hash: str = Field(sa_column=sa.Column(Name, primary_key=True))
    document: str = Field(sa_column=sa.Column(sa.Text, nullable=False))
