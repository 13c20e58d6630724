"""Calendar days as people write them: 31.01.2024, Jan 31, 2024, 31-janv.-24, 2024Q1."""

import re
from datetime import date
from functools import lru_cache

from btscore.data.columns import words

# English, German, French, Spanish, Portuguese, Italian and Dutch.
_MONTH_NAMES = [
    "january januar janner janvier enero janeiro gennaio januari",
    "february februar fevrier febrero fevereiro febbraio februari",
    "march marz mrz mars marzo marco maart mrt",
    "april avril abril aprile",
    "may mai mayo maio maggio mei",
    "june juni juin junio junho giugno",
    "july juli juillet julio julho luglio",
    "august aout agosto augustus",
    "september septembre septiembre setembro settembre",
    "october oktober octobre octubre outubro ottobre",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dezembro dicembre",
]
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
    if name[:length] != "jui"
}
_IGNORED = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|de|of|m")
_PERIOD = re.compile(r"(\d{4})[-/ ]?([QqM]?)(\d\d?)|[Qq]([1-4])[-/ ]?(\d{4})|(\d\d?)[-/](\d{4})")
ORDERS = ("dmy", "mdy", "ymd")


@lru_cache(maxsize=1024)
def readings(text: str) -> tuple[date | None, ...]:
    """The day that `text` means in each of `ORDERS`; None where it means none."""
    if len(text) > 40:
        return (None,) * 3
    if period := _PERIOD.fullmatch(text):
        year, kind, number, quarter, quarter_year, month, month_year = period.groups()
        count = int(number or quarter or month)
        first = 3 * count - 2 if quarter or kind in ("Q", "q") else count
        return (_day(year or quarter_year or month_year, first, 1),) * 3
    if re.fullmatch(r"\d{8}", text):
        first, second = (4, 6) if text[4:6] <= "12" else (2, 4)  # a century is never a month
        text = f"{text[:first]}-{text[first:second]}-{text[second:]}"
    tokens = re.findall(r"[0-9]+|[a-z]+", " ".join(words(text)))
    numbers = [token for token in tokens if token.isdecimal()]
    names = [token for token in tokens if not token.isdecimal() and not _IGNORED.fullmatch(token)]
    if not names and len(numbers) == 3 and _one_separator(text):
        a, b, c = numbers
        if len(a) == 4:
            return (_day(a, b, c),) * 3
        return _day(c, b, a), _day(c, a, b), _day(a, b, c)
    if len(names) == 1 and names[0] in _MONTHS and numbers:
        named = _MONTHS[names[0]]
        if len(numbers) == 1 and (len(numbers[0]) == 4 or re.fullmatch(r"\w+-\d\d", text)):
            return (_day(numbers[0], named, 1),) * 3
        if len(numbers) == 2:
            year_last, year_first = (_day(y, named, d) for d, y in (numbers, numbers[::-1]))
            if max(map(len, numbers)) == 4:
                return (year_last or year_first,) * 3
            return year_last, year_last, year_first
    return (None,) * 3


def _one_separator(text: str) -> bool:
    """Tells 1.2.2024 from a number such as 1,234.56, and from a time."""
    marks = [mark.strip() for mark in re.findall(r"(?<=\d)\D+(?=\d)", text)]
    return len(marks) == 2 and (not text.isascii() or (marks[0] == marks[1] and marks[0] in "./-_"))


def _day(year: str, month: str | int, day: str | int) -> date | None:
    if len(year) not in (2, 4) or len(str(day)) > 2 or len(str(month)) > 2:
        return None
    full = int(year)
    if len(year) == 2:
        full += 2000 if 2000 + full <= date.today().year + 10 else 1900
    try:
        return date(full, int(month), int(day)) if 1700 <= full <= 2200 else None
    except ValueError:
        return None
