"""The archive's tables."""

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


class StepRow(Table, table=True):
    """A step that has begun. A loop, branch, wait or signal has a row too, with only a `record`."""

    __tablename__ = "sagas_steps"
    __table_args__ = (sa.Index("sagas_steps_step", "namespace", "step", "run_id"),)

    namespace: str = Field(sa_column=sa.Column(Name, primary_key=True))
    run_id: str = Field(sa_column=sa.Column(Name, primary_key=True))
    step_id: str = Field(sa_column=sa.Column(Name, primary_key=True))
    step: str | None = Field(sa_column=sa.Column(Name))
    """Its name in the catalogue."""
    kind: str | None = Field(sa_column=sa.Column(Name))
    state: str | None = Field(sa_column=sa.Column(Name))
    attempts: int
    args_ref: str | None = Field(sa_column=sa.Column(Name))
    output_ref: str | None = Field(sa_column=sa.Column(Name))
    record: str = Field(sa_column=sa.Column(sa.Text, nullable=False))
    """The engine's own record, as Redis held it."""


class CommitRow(Table, table=True):
    """A journal entry, in the exact bytes that its hash covers."""

    __tablename__ = "sagas_commits"

    namespace: str = Field(sa_column=sa.Column(Name, primary_key=True))
    run_id: str = Field(sa_column=sa.Column(Name, primary_key=True))
    number: int = Field(sa_column=sa.Column(sa.Integer, primary_key=True))
    entry: str = Field(sa_column=sa.Column(sa.Text, nullable=False))


class EventRow(Table, table=True):
    """The same history, for people to query. The engine never reads it."""

    __tablename__ = "sagas_events"

    namespace: str = Field(sa_column=sa.Column(Name, primary_key=True))
    run_id: str = Field(sa_column=sa.Column(Name, primary_key=True))
    version: int = Field(sa_column=sa.Column(sa.Integer, primary_key=True))
    at: datetime = Field(sa_column=sa.Column(Moment, nullable=False))
    type: str = Field(sa_column=sa.Column(Name, nullable=False))
    step_id: str | None = Field(sa_column=sa.Column(Name))
    operation: str | None = Field(sa_column=sa.Column(Name))
    data: str = Field(sa_column=sa.Column(sa.Text, nullable=False))
    """Its other fields, as a JSON object. A payload appears as its `ref`."""


class PayloadRow(Table, table=True):
    """A value as JSON text. A session's added steps are here too, as `+N` with no salt."""

    __tablename__ = "sagas_payloads"

    namespace: str = Field(sa_column=sa.Column(Name, primary_key=True))
    run_id: str = Field(sa_column=sa.Column(Name, primary_key=True))
    ref: str = Field(sa_column=sa.Column(Name, primary_key=True))
    salt: str = Field(sa_column=sa.Column(Name, nullable=False))
    value: str = Field(sa_column=sa.Column(sa.Text, nullable=False))
