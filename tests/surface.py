"""Lists what programs can rely on. `python tests/surface.py > tests/data/surface.txt` pins it."""

import dataclasses
import importlib
import inspect
import itertools

import typer

import eigenpack as ep
from eigenpack._cli import build


def arguments(label, function):
    """A line for each argument, with its place if it can be given by position."""
    yield f"{label}()"
    found = inspect.signature(function).parameters.values()
    for place, each in enumerate(p for p in found if p.name != "self"):
        default = "" if each.default is each.empty else f"={each.default!r}"
        yield f"{label}({'*' if each.kind is each.KEYWORD_ONLY else place}: {each.name}{default})"


def members(name, kind):
    fields = [f.name for f in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    fields += getattr(kind, "_fields", ())
    if name in ("Vectors", "Collection") or hasattr(kind, "fit"):
        yield from arguments(name, kind)
    own = {
        n for base in kind.__mro__ if base.__module__.startswith("eigenpack") for n in vars(base)
    }
    for member in sorted(own | set(fields)):
        # scikit-learn adds a set_*_request to every estimator.
        if not member.startswith("_") and not member.endswith("_request"):
            value = inspect.getattr_static(kind, member, None)
            if inspect.isfunction(value):
                yield from arguments(f"{name}.{member}", value)
            else:
                yield f"{name}.{member}"


def library():
    for name in dir(ep):
        if inspect.isclass(value := getattr(ep, name)):
            yield name
            yield from members(name, value)
        elif callable(value):
            yield from arguments(name, value)


def frameworks():
    """Their other methods are each framework's to define."""
    for name in ("langchain", "llama_index"):
        kind = importlib.import_module(f"eigenpack.{name}").EigenpackVectorStore
        yield from arguments(f"{name}.EigenpackVectorStore", kind.__init__)


def commands(label, command):
    yield label
    places = itertools.count()
    for each in command.params:
        default = " (required)" if each.required else f" = {each.default}"
        if each.param_type_name == "argument":
            yield f"{label} argument {next(places)}{default}"
        else:
            yield from (f"{label} {flag}{default}" for flag in each.opts + each.secondary_opts)
    for name, below in getattr(command, "commands", {}).items():
        yield from commands(f"{label} {name}", below)


def surface():
    return [*library(), *frameworks(), *commands("eigenpack", typer.main.get_command(build()))]


if __name__ == "__main__":
    print(*surface(), sep="\n")
