"""Arithmetic on named series, such as "2*5Y-2Y-10Y" or "zscore(EUR/GBP, 252)".

Python's parser reads the text, with each series' name replaced by a placeholder. The tree is
then walked against a short list of operators and functions, so no code is ever run.
"""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from btscore.arrays import Floats
from btscore.data.readers.columns import find, match
from btscore.errors import InputError

PRICE = "price"  # the instrument's own close
MAX_LENGTH = 300
MAX_BARS = 100_000

_TOKEN = re.compile(r'"[^"]*"|[-+*/(),"]|[^-+*/(),"]+')
_NUMBER = re.compile(r"\d+\.?\d*|\.\d+")
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.USub: np.negative,
}
# Each with its arguments: x is an expression, n a number of bars, and "price" is implied.
_FUNCTIONS: dict[str, tuple[str, Callable[..., pd.Series]]] = {
    "log": ("x", np.log),
    "abs": ("x", np.abs),
    "change": ("x, n", lambda x, n: x - x.shift(n)),
    "mean": ("x, n", lambda x, n: x.rolling(n).mean()),
    "std": ("x, n", lambda x, n: x.rolling(n).std()),
    "zscore": ("x, n", lambda x, n: (x - x.rolling(n).mean()) / x.rolling(n).std()),
    "trend": ("n", lambda price, n: np.log(price).diff(n)),
    "volatility": ("n", lambda price, n: np.log(price).diff().rolling(n).std()),
}
_GRAMMAR = "It takes series, numbers, + - * /, brackets, and " + ", ".join(
    f"{name}({arguments})" for name, (arguments, _) in _FUNCTIONS.items()
)


class Expression(NamedTuple):
    """A lone series, or arithmetic on several. `PRICE` stands for the instrument's close."""

    label: str  # as features are named: "2 * 5Y - 2Y - 10Y"
    series: tuple[str, ...]
    code: str = "_0"  # in Python's syntax, with _0 for the first of `series`, and so on

    @property
    def is_lone_series(self) -> bool:
        return self.code == "_0"

    def evaluate(self, columns: Sequence[Floats]) -> Floats:
        """Its value from a column for each of `series`; NaN where undefined, as 1 / 0 is."""
        named = {f"_{at}": pd.Series(column) for at, column in enumerate(columns)}
        with np.errstate(all="ignore"):
            return _value(ast.parse(self.code, mode="eval").body, named).to_numpy(np.float64)


def parse_expression(text: str, labels: Sequence[str], price: str = PRICE) -> Expression:
    """Read `text`, whose series are among `labels`. The instrument's close is labelled `price`."""
    if label := match(text, labels):
        return Expression(label, (label,))
    try:
        if len(text) > MAX_LENGTH:
            raise InputError(f"It is longer than {MAX_LENGTH} characters")
        code, series = _with_placeholders(text, labels, price)
        tree = ast.parse(code, mode="eval")
        expression = Expression("", tuple(series), ast.unparse(tree))
        if not series:
            raise InputError("It names no series")
        expression.evaluate([np.ones(1)] * len(series))
    except (SyntaxError, InputError) as error:
        if type(error) not in (SyntaxError, InputError):  # an unknown series says so itself
            raise
        reason = _GRAMMAR if isinstance(error, SyntaxError) else error
        raise InputError(f"Cannot read the expression {text[:MAX_LENGTH]!r}. {reason}.") from None
    shown = re.sub(r"(trend|volatility)\(_\d+, ", r"\1(", expression.code)
    return expression._replace(label=re.sub(r"_(\d+)", lambda x: series[int(x[1])], shown))


def _with_placeholders(text: str, labels: Sequence[str], price: str) -> tuple[str, list[str]]:
    """The text with _0, _1 and so on for its series, and those. The longest name that fits wins."""
    tokens, code, series = _TOKEN.findall(text), list[str](), list[str]()

    def placeholder(label: str) -> str:
        series.extend({label} - set(series))
        return f"_{series.index(label)}"

    while tokens:
        runs = ((n, match("".join(tokens[:n]), labels)) for n in range(len(tokens), 0, -1))
        length, label = next((run for run in runs if run[1]), (1, None))
        word, tokens = "".join(tokens[:length]).strip(), tokens[length:]
        if tokens[:1] == ["("] and word not in "+-*/(,":
            if word.lower() not in _FUNCTIONS:
                raise InputError(f"There is no function {word!r}. {_GRAMMAR}")
            implied = f"{placeholder(price)}," if _FUNCTIONS[word.lower()][0] == "n" else ""
            code, tokens = [*code, f"{word.lower()}({implied}"], tokens[1:]
        elif label and _NUMBER.fullmatch(word) and re.search(r"[+*/(]", text):
            raise InputError(f'{word} is also a series: write "{word}" for it, or {word}.0')
        elif label:
            code.append(placeholder(label))
        elif word in "+-*/()," or _NUMBER.fullmatch(word):
            code.append(word)
        else:
            complaint = "The data has no series to transform called"
            code.append(placeholder(find(word.strip('"'), list(labels), complaint)))
    return " ".join(code).strip(), series


def _value(node: ast.expr, named: Mapping[str, pd.Series]) -> pd.Series:
    match node:
        case ast.Name(id=name):
            return named[name]
        case ast.Constant(value=int(number) | float(number)):
            return pd.Series(float(number), index=named["_0"].index)
        case ast.UnaryOp(op=op) if type(op) in _OPERATORS:
            result = _OPERATORS[type(op)](_value(node.operand, named))
        case ast.BinOp(op=op) if type(op) in _OPERATORS:
            result = _OPERATORS[type(op)](_value(node.left, named), _value(node.right, named))
        case ast.Call(func=ast.Name(id=name), args=given, keywords=[]) if name in _FUNCTIONS:
            arguments, function = _FUNCTIONS[name]
            bars = [x.value if isinstance(x, ast.Constant) else None for x in given[1:]]
            is_valid = all(isinstance(n, int) and 1 <= n <= MAX_BARS for n in bars)
            if len(given) != (1 if arguments == "x" else 2) or not is_valid:
                rule = f", where n is from 1 to {MAX_BARS:,} bars" if "n" in arguments else ""
                raise InputError(f"Write {name}({arguments}){rule}")
            result = function(_value(given[0], named), *bars)
        case _:
            raise InputError(_GRAMMAR)
    return result.where(np.isfinite(result))
