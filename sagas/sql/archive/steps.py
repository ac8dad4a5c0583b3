"""The archive's table of steps."""

import sqlalchemy as sa
from sqlmodel import Field

from sagas.sql.archive.tables import Name
from sagas.sql.database import Table


class StepRow(Table, table=True):
    """A step that has begun. So is a loop, a branch, a wait or a signal, with only a `record`."""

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
