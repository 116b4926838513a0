"""Numbers as people type them: 0,5 and 1/3 and 25% and 1,234.5 and (3)."""

from collections.abc import Callable, Iterable

import polars as pl

_PLAIN_SIGNS = dict(zip("０１２３４５６７８９．％／⁄－−–‐‑", "0123456789.%//-----", strict=True))
_GAP = "[ \u00a0\u2009\u202f'’]"
_EXPONENT = r"([eE][-+]?[0-9]+)?"


def _tidy(text: pl.Expr) -> pl.Expr:
    """Drop currency signs and spaces between thousands, and write every negative number with a leading minus."""
    text = text.str.replace_many(_PLAIN_SIGNS)
    text = text.str.replace(r"^([-+(]?)[$€£¥]\s*|\s*[$€£¥]$", "$1").str.replace(r"^\(([0-9.,][^()]*)\)$", "-$1")
    text = text.str.replace(r"^([0-9.,]+)-$", "-$1").str.replace(r"\s*%$", "e-2")
    grouped = text.str.contains(rf"^[-+]?[1-9][0-9]{{0,2}}({_GAP}[0-9]{{3}})+([.,][0-9]*)?{_EXPONENT}$")
    return pl.when(grouped).then(text.str.replace_all(_GAP, "")).otherwise(text)


def _either_way(text: pl.Expr, mark: str) -> pl.Expr:
    """Whether `mark` could be a decimal mark or separate thousands, as in 1,234."""
    return text.str.contains(rf"^[-+]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}(e-2)?$")


def _is_decimal(text: pl.Expr, mark: str) -> pl.Expr:
    other = "," if mark == "." else "."
    whole = rf"([0-9]*|[1-9][0-9]{{0,2}}([{other}][0-9]{{3}})+)"
    return text.str.contains(rf"^[-+]?{whole}[{mark}][0-9]+{_EXPONENT}$")


def decimal_marks(columns: Iterable[pl.Series]) -> str:
    """Which of "." and "," the columns of one table use beyond doubt."""
    text = pl.col("text")
    cells = pl.concat(column.unique().alias("text") for column in columns).to_frame().select(_tidy(text))
    return "".join(m for m in ".," if cells.select((_is_decimal(text, m) & ~_either_way(text, m)).any()).item())


def parse_numbers(column: pl.Series, table_marks: Callable[[], str]) -> pl.DataFrame:
    """The `number` in each cell, which is null if there is none or it is `ambiguous` given the table's marks."""
    typed = pl.col("typed")
    simple = pl.when(~_either_way(typed, ".,")).then(typed.str.replace(",", ".", literal=True))
    cells = column.to_frame("typed").with_columns(simple=simple.cast(pl.Float64, strict=False))
    others = cells.filter(pl.col("simple").is_null()).select(typed.unique()).with_columns(text=_tidy(typed))
    marks = table_marks() if others.select(_either_way(pl.col("text"), ".,").any()).item() else ""
    cells = cells.join(_parse_others(others, marks), on="typed", how="left", maintain_order="left")
    return cells.select(number=pl.coalesce("simple", "number"), ambiguous="ambiguous")


def _parse_others(others: pl.DataFrame, marks: str) -> pl.DataFrame:
    text = pl.col("text")
    unsure_comma = _either_way(text, ",") & (len(marks) != 1)
    unsure_point = _either_way(text, ".") & (marks == ",")
    thousands = _either_way(text, ",") & (marks == ".")
    groups = r"^[-+]?[1-9][0-9]{{0,2}}([{}][0-9]{{3}}){{2,}}$"
    plain = (
        pl.when(thousands | text.str.contains(groups.format(",")) | _is_decimal(text, "."))
        .then(text.str.replace_all(",", "", literal=True))
        .when(text.str.contains(groups.format(".")) | _is_decimal(text, ","))
        .then(text.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True))
        .otherwise(text)
    )
    parts = text.str.extract_groups(r"^([-+]?[0-9]+)\s*/\s*(0*[1-9][0-9]*)$").struct
    fraction = parts[0].cast(pl.Float64) / parts[1].cast(pl.Float64)
    ambiguous = (unsure_comma | unsure_point).fill_null(False)
    number = pl.when(~ambiguous).then(pl.coalesce(plain.cast(pl.Float64, strict=False), fraction))
    return others.select("typed", number=number, ambiguous=ambiguous)
