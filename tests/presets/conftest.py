from tests.guard.conftest import anyio_backend, guard_store, post

__all__ = ["anyio_backend", "guard_store", "post"]
