"""Five no-op steps, as a saga and as a bare Celery chain. Run `./ops/bench`."""
