"""The archive's tables that only grow, but for the payloads that a redaction removes."""

from datetime import datetime

import sqlalchemy as sa
from sqlmodel import Field

from sagas.sql.archive.tables import Moment, Name
from sagas.sql.database import Table


class CommitRow(Table, table=True):
    """A journal's entry, in the very bytes that its hash covers."""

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
