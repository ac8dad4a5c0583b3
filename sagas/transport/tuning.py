"""The Celery settings that let a worker survive faults.

`dedicated=True` sets them. For any other app, `sagas doctor` lists those that are missing.
"""

from typing import Any, NamedTuple

from celery import bootsteps

_OPTIONS = "broker_transport_options"


class RiskySetting(NamedTuple):
    """A setting that is missing or wrong: what can happen, and how to fix it."""

    risk: str
    fix: str


# For the Redis transport. With the last, a silent BRPOP is noticed in 11 s at most, not 51.
_SOCKET_OPTIONS = {"socket_timeout": 5, "socket_connect_timeout": 5, "health_check_interval": 5}


def tune(app: Any) -> None:
    """Fill in what the app has left unset."""
    conf = app.conf
    set_default(conf, "broker_channel_error_retry", True)
    if _broker_is_redis(app):
        # The keeper replaces a step's lost message, so the broker need not keep a copy.
        set_setting(conf, _OPTIONS, {**_SOCKET_OPTIONS, "ack_emulation": False, **conf[_OPTIONS]})


def risky_settings(app: Any) -> list[RiskySetting]:
    """Return the app's risky settings."""
    conf, found = app.conf, []
    if not conf.broker_connection_retry:
        risk = "broker_connection_retry is off, so workers exit when the broker restarts."
        found.append(RiskySetting(risk, "Remove that setting."))
    if not _broker_is_redis(app):
        return found
    options, otherwise = conf[_OPTIONS], ", or pass dedicated=True if the app runs only steps."
    if not conf.broker_channel_error_retry:
        risk = "broker_channel_error_retry is off, so workers exit when Redis is full or demoted."
        found.append(RiskySetting(risk, f"Set it to True{otherwise}"))
    if not options.get("socket_timeout"):
        risk = "The broker has no socket_timeout, so a worker hangs when its link goes silent."
        wanted = ", ".join(f"{name}={value}" for name, value in _SOCKET_OPTIONS.items())
        found.append(RiskySetting(risk, f"Put {wanted} in {_OPTIONS}{otherwise}"))
    ours = ("celery.", *(f"{name}{mark}" for name in vars(app)["_sagas"] for mark in ".:"))
    own = sorted(name for name in app.tasks if not name.startswith(ours))
    if own and not options.get("ack_emulation", True):
        risk = f"ack_emulation is off, so a crash can lose the app's own tasks, such as {own[0]}."
        found.append(
            RiskySetting(risk, f"Put ack_emulation=True in {_OPTIONS}, or drop dedicated=True.")
        )
    return found


class TuneStep(bootsteps.Step):
    """Runs as a worker starts. Any earlier, it could hide a setting that the app makes later."""

    name = "sagas.tuning"

    def __init__(self, parent: Any, **options: Any) -> None:
        tune(parent.app)


def _broker_is_redis(app: Any) -> bool:
    with app.connection_for_read() as connection:
        return bool(connection.get_transport_cls().driver_type == "redis")


def _is_set(conf: Any, name: str) -> bool:
    # Celery 5.5 looks only for the very name that it is given. The capitals are the old style.
    return any(map(conf.value_set_for, (name, name.upper(), _prefixed(conf, name))))


def set_default(conf: Any, name: str, value: object) -> None:
    if not _is_set(conf, name):
        set_setting(conf, name, value)


def set_setting(conf: Any, name: str, value: object) -> None:
    for spelling in {name, _prefixed(conf, name)}:
        conf[spelling] = value


def _prefixed(conf: Any, name: str) -> str:
    """Under a namespace, as in Django, this name is read first."""
    prefix = conf.prefix or ""
    return prefix + (name.upper() if prefix.isupper() else name)
