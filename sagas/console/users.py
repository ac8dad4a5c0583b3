"""Who is asking, and what they may do."""

from collections.abc import Collection
from dataclasses import dataclass

from sagas import InvalidInput
from sagas.api.backend import require_label

VIEWER, OPERATOR, APPROVER = "viewer", "operator", "approver"
EVERY_ROLE = "*"


@dataclass(frozen=True)
class User:
    """Someone who is signed in to the console.

    Args:
        name: Recorded in the journal with each of their decisions.
        roles: Any of "viewer", "operator" and "approver", and any role that an approval asks
            for. "*" is every role.
    """

    name: str
    roles: Collection[str] = ()

    def __post_init__(self) -> None:
        require_label(self.name, "a user's name")
        # One string would be read as a role for each letter.
        if isinstance(self.roles, str) or not isinstance(self.roles, Collection):
            raise InvalidInput(f"roles takes a list of names, not {self.roles!r:.80}.")
        # A lazy collection, such as a Django query, can't be read later in the event loop.
        object.__setattr__(self, "roles", tuple(require_label(r, "a role") for r in self.roles))

    def has(self, role: str) -> bool:
        """Whether the user has this role. Operators and approvers are viewers too."""
        enough = {role, EVERY_ROLE, *((OPERATOR, APPROVER) if role == VIEWER else ())}
        return not enough.isdisjoint(self.roles)
