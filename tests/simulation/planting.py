"""Planting a bug: wrapping one of the engine's functions, in this process only."""

from collections import defaultdict
from contextlib import ExitStack, contextmanager
from functools import partial
from types import FunctionType


class Bugs(defaultdict):
    """Each bug's name, with the functions that it wraps."""

    def __init__(self):
        super().__init__(list)

    def wrap(self, name, function):
        """Declare a wrapper. It is called with the real function, then the caller's arguments."""
        return lambda wrapper: self[name].append((function, wrapper))

    def stub(self, name, function, result):
        """Declare that the function does nothing but return `result`."""
        self.wrap(name, function)(lambda real, *args, **kwargs: result)

    @contextmanager
    def planted(self, name):
        assert name in self, name
        with ExitStack() as stack:
            for function, wrapper in self[name]:
                stack.enter_context(_wrapped(function, wrapper))
            yield


def _trampoline(*args, _wrapper, **kwargs):
    return _wrapper(*args, **kwargs)


@contextmanager
def _wrapped(function, wrapper):
    """Swap the function's code, so that modules which imported it by name see the bug too."""
    real = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    real.__kwdefaults__ = function.__kwdefaults__
    function.__code__ = _trampoline.__code__
    function.__defaults__, function.__kwdefaults__ = None, {"_wrapper": partial(wrapper, real)}
    try:
        yield
    finally:
        function.__code__ = real.__code__
        function.__defaults__, function.__kwdefaults__ = real.__defaults__, real.__kwdefaults__


def doctored(target, path, value):
    """A stand-in for `target` on which the dotted `path` reads as `value`.

    Everything else is read from and written to the target, and its methods see the true values.
    """
    name, _, rest = path.partition(".")
    true = getattr(target, name)
    return _StandIn(target, name, doctored(true, rest, value) if rest else value)


class _StandIn:
    def __init__(self, target, name, value):
        vars(self).update({"_stands_for": target, name: value})

    def __getattr__(self, name):
        return getattr(self._stands_for, name)

    def __setattr__(self, name, value):
        setattr(self._stands_for, name, value)
