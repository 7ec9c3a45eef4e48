"""Breeding the next generation. Like DEAP, this uses the global state of `random`."""

import random
from collections.abc import Sequence
from functools import cache
from typing import Any

from deap import gp, tools

from certify.art.brain.operators import OPERATORS
from certify.art.brain.program import (
    MAX_DEPTH,
    VISUAL,
    Program,
    Tree,
    depth,
    grammar_at,
)

# Fewer and smaller trees than a program may have. Larger ones take most of the time for no gain.
_MENTAL_TREES = 3
_FIRST_DEPTH = 4
Trees = list[Tree]


def first_generation(population: int) -> list[Program]:
    """Return random programs."""
    sizes = (len(VISUAL) + random.randint(1, _MENTAL_TREES) for _ in range(population))
    return [Program(trees=tuple(map(_random_tree, range(size)))) for size in sizes]


def next_generation(parents: Sequence[Program], fitness: Sequence[float]) -> list[Program]:
    """Return the best parent, and the children of pairs chosen by roulette-wheel selection."""
    # The accuracies are all similar, so each weight is the lead over the worst parent.
    wheel = [value - min(fitness) + 1e-3 for value in fitness]
    children = [parents[fitness.index(max(fitness))]]
    while len(children) < len(parents):
        pair = [list(parent.trees) for parent in random.choices(parents, wheel, k=2)]
        (vary,) = random.choices(list(_VARIATIONS), list(_VARIATIONS.values()))
        vary(*pair)
        if max(depth(tree) for trees in pair for tree in trees) <= MAX_DEPTH:
            children += [Program(trees=tuple(trees)) for trees in pair]
    return children[: len(parents)]


def _cross_lists(first: Trees, second: Trees) -> None:
    tools.cxOnePoint(first, second)


def _cross_subtrees(first: Trees, second: Trees) -> None:
    place = random.randrange(min(len(first), len(second)))
    crossed = gp.cxOnePoint(_parsed(first[place], place), _parsed(second[place], place))
    first[place], second[place] = map(_names, crossed)


def _replace_a_tree(*pair: Trees) -> None:
    for trees in pair:
        place = random.randrange(len(trees))
        trees[place] = _random_tree(place)


def _replace_a_subtree(*pair: Trees) -> None:
    for trees in pair:
        place = random.randrange(len(trees))
        (mutant,) = gp.mutUniform(
            _parsed(trees[place], place),
            lambda pset, type_: gp.genHalfAndHalf(pset, 0, 3),
            _primitives(place),
        )
        trees[place] = _names(mutant)


# With less mutation, a small population soon holds only copies of a few visual trees.
_VARIATIONS: dict[Any, float] = {
    _cross_lists: 0.3,
    _cross_subtrees: 0.2,
    _replace_a_tree: 0.3,
    _replace_a_subtree: 0.2,
}


def _random_tree(place: int) -> Tree:
    return _names(gp.genHalfAndHalf(_primitives(place), 1, _FIRST_DEPTH))


@cache
def _primitives(place: int) -> Any:
    primitives, grammar = gp.PrimitiveSet("tree", 0), grammar_at(place)
    for name in grammar.operators:
        primitives.addPrimitive(OPERATORS[name].apply, OPERATORS[name].arity, name)
    for name in grammar.terminals:
        primitives.addTerminal(name, name)
    return primitives


def _parsed(tree: Tree, place: int) -> Any:
    # Not `from_string`, which calls `eval`.
    return gp.PrimitiveTree(_primitives(place).mapping[name] for name in tree)


def _names(nodes: Any) -> Tree:
    return tuple(node.name for node in nodes)
