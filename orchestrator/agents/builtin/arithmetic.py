"""A calculator whose every operation is quick, so that no expression can hold up a worker."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

from simpleeval import InvalidExpression, SimpleEval  # type: ignore[import-untyped]

from orchestrator.agents.tools import ToolError, tool

_LONGEST = 1_000
_DIGITS = 1_000
_LARGEST = 10**_DIGITS
_TOO_LARGE = f"a number has more than {_DIGITS:,} digits"


def _bounded(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*numbers: Any) -> Any:
        return _number(function(*map(_number, numbers)))

    return call


def _number(value: Any) -> int | float:
    if not isinstance(value, int | float):
        raise ValueError("it works with real numbers only")
    if not abs(value) < _LARGEST:
        raise OverflowError(_TOO_LARGE if isinstance(value, int) else "a number is out of range")
    return value


def _power(base: float, exponent: float) -> Any:
    if abs(base) > 1 and exponent > _DIGITS / math.log10(abs(base)):
        raise OverflowError(_TOO_LARGE)
    return base**exponent


def _factorial(number: int) -> int:
    if number > _DIGITS:
        raise OverflowError(_TOO_LARGE)
    return math.factorial(number)


def _round(number: float, digits: int = 0) -> float:
    return round(number, max(-_DIGITS, min(digits, _DIGITS)))


_OPERATIONS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FROM_MATH = [
    "sqrt",
    "exp",
    "log",
    "log2",
    "log10",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "degrees",
    "radians",
    "floor",
    "ceil",
    "gcd",
]
_OWN: dict[str, Callable[..., Any]] = {"abs": abs, "min": min, "max": max, "round": _round, "pow": _power}
_NAMED: dict[str, Any] = {name: getattr(math, name) for name in _FROM_MATH} | _OWN
_NAMED |= {"factorial": _factorial, "ln": math.log}
_OPERATORS = {kind: _bounded(function) for kind, function in _OPERATIONS.items()}
_FUNCTIONS = {name: _bounded(function) for name, function in _NAMED.items()}
_SYNTAX = (ast.Constant, ast.Name, ast.UnaryOp, ast.BinOp, ast.Call)
_SPELLINGS = str.maketrans({"^": "**", "×": "*", "÷": "/", "−": "-"})


@tool(timeout=10)
async def calculator(expression: str) -> str:
    """Works out an arithmetic expression, such as `(2 + 3) * sqrt(16) / 2 ** 3`.

    Args:
        expression: Numbers without separators or units, + - * / // % **, pi, e, and functions such as sqrt, log, round.
    """
    if len(expression) > _LONGEST:
        raise ToolError(f"The expression has more than {_LONGEST:,} characters. Work it out in parts.")
    evaluator = SimpleEval(_OPERATORS, _FUNCTIONS, {"pi": math.pi, "e": math.e})
    evaluator.nodes = {kind: evaluator.nodes[kind] for kind in _SYNTAX}
    try:
        tree = ast.parse(expression.translate(_SPELLINGS).strip(), mode="eval").body
        if any(isinstance(node, ast.keyword) for node in ast.walk(tree)):
            raise ValueError("functions take no named arguments")
        value = _number(evaluator.eval(expression, previously_parsed=tree))
    except (InvalidExpression, SyntaxError, ArithmeticError, ValueError, TypeError, RecursionError) as error:
        raise ToolError(f"Cannot work that out: {error}") from None
    return str(value) if isinstance(value, int) else f"{value:.15g}"  # 0.1 + 0.2 gives 0.3
