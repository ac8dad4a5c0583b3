from inn.app import note
from sagas import Catalogue, Ctx

mail = Catalogue()


@mail.retriable("confirm")
async def confirm(ctx: Ctx) -> None:
    note(ctx.run_id, "confirm")
