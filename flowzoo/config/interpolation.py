"""Keeping `${...}` within its config: it reads nothing outside, and expands only so far."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import GrammarParseError
from omegaconf.grammar_parser import OmegaConfGrammarParser as Grammar
from omegaconf.grammar_parser import parse

from flowzoo.errors import FlowzooError

MAX_CHARACTERS = 1 << 20  # that all references together may bring in
LEAST_CHARGE = 256  # of one reference, so that their number is bounded too
COUNTED = "flowzoo.counted"

_spent = ContextVar[int]("spent", default=0)


def _counted(value: Any) -> Any:
    # A list or mapping counts in full, since OmegaConf copies it without resolving it again.
    whole = OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value
    _spent.set(_spent.get() + max(len(str(whole)), LEAST_CHARGE))
    if _spent.get() > MAX_CHARACTERS:
        raise FlowzooError("the interpolations expand further than any config needs")
    return value


OmegaConf.register_resolver(COUNTED, _counted, replace=True)


@contextmanager
def confined(tree: Any, resolvers: Collection[str]) -> Iterator[Any]:
    """Yields the tree to resolve in this block, if it calls no other resolvers than these."""
    token = _spent.set(0)
    try:
        yield _guarded(tree, tuple(resolvers))
    finally:
        _spent.reset(token)


def _guarded(node: Any, resolvers: tuple[str, ...]) -> Any:
    if isinstance(node, dict):
        return {key: _guarded(value, resolvers) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [_guarded(item, resolvers) for item in node]
    return _guarded_text(node, resolvers) if isinstance(node, str) and "${" in node else node


@lru_cache(1024)
def _guarded_text(text: str, resolvers: tuple[str, ...]) -> str:
    """`text` with each reference inside a call that counts it."""
    try:
        pending: list[Any] = [parse(text)]
    except GrammarParseError:
        return text  # OmegaConf refuses it too, and names its key
    pieces = list(text)
    while pending:
        part = pending.pop()
        pending += getattr(part, "children", None) or ()
        is_reference = isinstance(part, Grammar.InterpolationNodeContext)
        if is_reference:
            pieces[part.start.start] = f"${{{COUNTED}:$"
            pieces[part.stop.stop] += "}"
        elif isinstance(part, Grammar.ResolverNameContext) and part.getText() not in resolvers:
            raise FlowzooError(
                f"A config can refer to its own keys and call {', '.join(resolvers)}, but not "
                f"{part.getText()!r}. Give that value on the command line, as KEY=VALUE."
            )
    return "".join(pieces)
