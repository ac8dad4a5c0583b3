"""It has no task and no step, so Celery has no reason to think that a pool process needs it."""

from celery import current_task

from inn.app import note, shop


class Pager:
    async def __call__(self, alert):
        note(alert.run_id, f"paged by {current_task.name}")


shop.on("needs_human")(Pager())
