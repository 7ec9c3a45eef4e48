import inspect

import pytest

from certify import api
from certify.cli import run, tune


@pytest.mark.parametrize(("command", "function"), [(run.run, api.run), (tune.tune, api.tune)])
def test_a_command_has_the_keywords_and_defaults_of_its_function(command, function):
    def defaults(callable_):
        parameters = inspect.signature(callable_).parameters
        python_only = {"progress", "pictures"}
        return {name: parameters[name].default or None for name in parameters.keys() - python_only}

    assert defaults(command) == defaults(function)
