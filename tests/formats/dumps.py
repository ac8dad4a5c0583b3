"""A Redis database as JSON that any server can load, and a person can read."""

import json

_READ = {
    "string": lambda redis, key: redis.get(key),
    "hash": lambda redis, key: dict(sorted(redis.hgetall(key).items())),
    "list": lambda redis, key: redis.lrange(key, 0, -1),
    "set": lambda redis, key: sorted(redis.smembers(key)),
    "zset": lambda redis, key: dict(redis.zrange(key, 0, -1, withscores=True)),
}
_WRITE = {
    "string": lambda redis, key, value: redis.set(key, value),
    "hash": lambda redis, key, value: redis.hset(key, mapping=value),
    "list": lambda redis, key, value: redis.rpush(key, *value),
    "set": lambda redis, key, value: redis.sadd(key, *value),
    "zset": lambda redis, key, value: redis.zadd(key, value),
}
TEXT = {"decode_responses": True, "encoding_errors": "surrogateescape"}
"""The options of a client for `dump` and `load`. Bytes that are not UTF-8 come back whole."""


def dump(redis):
    kinds = {key: redis.type(key) for key in sorted(redis.scan_iter())}
    return {key: {kind: _READ[kind](redis, key)} for key, kind in kinds.items()}


def load(redis, keys):
    with redis.pipeline() as pipeline:
        for key, held in keys.items():
            [(kind, value)] = held.items()
            _WRITE[kind](pipeline, key, value)
        pipeline.execute()


def messages(broker):
    """The headers of each message that waits in a queue."""
    for held in broker.values():
        yield from (json.loads(envelope)["headers"] for envelope in held.get("list", ()))


def write(path, document):
    """A line for each entry, so that a search finds a key or a run, and the file stays small."""
    tight = json.JSONEncoder(separators=(",", ":")).encode
    lines = (f"{tight(name)}: {tight(value)}" for name, value in document.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
