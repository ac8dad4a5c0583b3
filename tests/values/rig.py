"""Sagas made to order, on the real engine in memory."""

from typing import Any

from celery import Celery

from sagas import Sagas

KEY = "dmFs" * 10 + "dmE="


def new_shop():
    return Sagas(Celery("values", broker="memory://", set_as_current=False), secret_keys=[KEY])


def annotate(function, **types):
    function.__annotations__ = {name.rstrip("_"): each for name, each in types.items()}
    return function


def taker(shop, name, wanted, seen):
    """A step that notes its argument in `seen`, under its own name."""

    def take(ctx, x):
        seen[name] = x

    return shop.readonly(name)(annotate(take, x=wanted))


def maker(shop, name, given, value):
    return shop.readonly(name)(annotate(lambda ctx: value, return_=given))


def define(shop, function, takes=Any, name="saga", **more):
    return shop.saga(name)(annotate(function, given=takes, **more))
