"""An evolved program: trees of operators, each stored as a list of names in prefix order."""

from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, NamedTuple, Self, TypeVar

from pydantic import Field, model_validator

from certify.art.brain.operators import OPERATORS
from certify.settings import Settings

Tree = tuple[str, ...]
Value = TypeVar("Value")

MAX_DEPTH = 9
MAX_MENTAL_TREES = 9
PLANES = tuple("RGBCMYKHSV")
CONSTANTS = ("0.25", "0.5", "2")
_ARITHMETIC = ("add", "sub", "mul", "div")
_ROUNDING = ("round", "floor", "ceil", "threshold")
_SMOOTH = ("blur1", "blur2", "dx", "dy")


class Grammar(NamedTuple):
    """The operators and terminals that one tree may use."""

    operators: Sequence[str]
    terminals: Sequence[str]


def _with_derivatives(*names: str) -> list[str]:
    return [name + suffix for name in names for suffix in ("", "_x", "_y", "_xx", "_xy", "_yy")]


ORIENTATION = Grammar(
    (*_ARITHMETIC, *_ROUNDING, *_SMOOTH, "abs", "log", "square", "root", "min", "max"),
    (*_with_derivatives(*PLANES), *CONSTANTS),
)
COLOUR = Grammar(
    (*_ARITHMETIC, *_ROUNDING, "abs", "log", "exp", "square", "root", "complement"),
    (*PLANES, "RedGreen", "BlueYellow", *CONSTANTS),
)
_MORPHOLOGY = ("dilate", "erode", "open", "close", "tophat", "bottomhat")
SHAPE = Grammar(
    (*_ARITHMETIC, *_ROUNDING, *_MORPHOLOGY, "hitmiss", "skeleton", "perimeter"),
    (*PLANES, *CONSTANTS),
)
MENTAL = Grammar(
    (*_ARITHMETIC, *_SMOOTH, "abssum", "absdiff", "square", "root"),
    (*_with_derivatives("Map"), *CONSTANTS),
)
VISUAL = {"orientation": ORIENTATION, "colour": COLOUR, "shape": SHAPE}


def grammar_at(place: int) -> Grammar:
    """Return the grammar of the tree at this index in a program."""
    return [*VISUAL.values(), MENTAL][min(place, len(VISUAL))]


def fold(tree: Tree, leaf: Callable[[str], Value], node: Callable[..., Value]) -> Value:
    """Evaluate a tree from its leaves. `node` takes an operator's name and argument values."""
    stack: list[Value] = []
    for name in reversed(tree):
        if name in OPERATORS:
            stack.append(node(name, *(stack.pop() for _ in range(OPERATORS[name].arity))))
        else:
            stack.append(leaf(name))
    (value,) = stack
    return value


def depth(tree: Tree) -> int:
    """Return the number of operators on the longest path from the root to a leaf."""
    return fold(tree, lambda name: 0, lambda name, *below: 1 + max(below))


def formula(tree: Tree) -> str:
    """Write a tree as a readable formula."""

    def written(name: str, *arguments: str) -> str:
        if template := OPERATORS[name].formula:
            return template.format(*arguments)
        return f"{name}({', '.join(map(_bare, arguments))})"

    return _bare(fold(tree, str, written))


def _bare(term: str) -> str:
    return term[1:-1] if term.startswith("(") else term


class Program(Settings):
    """The orientation, colour and shape trees, followed by the mental trees."""

    trees: Annotated[
        tuple[Tree, ...],
        Field(min_length=len(VISUAL) + 1, max_length=len(VISUAL) + MAX_MENTAL_TREES),
    ]

    @model_validator(mode="after")
    def _well_formed(self) -> Self:
        for place, tree in enumerate(self.trees):
            operators, terminals = grammar_at(place)
            if unknown := set(tree) - {*operators, *terminals}:
                raise ValueError(f"{min(unknown)!r} is not an operator of tree {place + 1}")
            try:
                if depth(tree) > MAX_DEPTH:
                    raise ValueError(f"deeper than {MAX_DEPTH}")
            except (IndexError, ValueError) as error:
                raise ValueError(f"tree {place + 1} is malformed, or too deep") from error
        return self

    @property
    def visual(self) -> tuple[Tree, ...]:
        """The trees that make visual maps from the colour planes."""
        return self.trees[: len(VISUAL)]

    @property
    def mental(self) -> tuple[Tree, ...]:
        """The trees that make mental maps from a conspicuity map."""
        return self.trees[len(VISUAL) :]

    def formulas(self) -> Iterator[str]:
        """Yield one line of text per tree."""
        names = [*VISUAL, *(f"mental {number + 1}" for number in range(len(self.mental)))]
        return (f"{name} = {formula(tree)}" for name, tree in zip(names, self.trees, strict=True))
