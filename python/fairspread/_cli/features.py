"""Which columns of a table are the features."""

import re
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import partial
from operator import methodcaller

import numpy as np
import polars as pl

from .cell_types import count_cell_types
from .errors import UsageError
from .sources import Source
from .table import Table, fold_name, format_names, is_vector, map_columns

_ID_WORD = "(id|uid|uuid|rowid|objectid|fid|cid|geoid|geonameid|date|code|zip|zipcode|postcode)"
_ID_NAME = re.compile(rf"(.* )?{_ID_WORD}")
_ROW_NAME = r"#|nr|idx|index|row( \d+| number)?|unnamed \d+|(index )?level \d+"
_INDEX_NAME = re.compile(rf"{_ID_WORD} .*|{_ROW_NAME}")
_AXIS_NAME = re.compile(r"[xyzt]\d*|column_\d+|\d+")
_DOMINANT_RANGE_RATIO = 1000
_COORDINATE_NAMES = ({"lat", "latitude"}, {"lon", "lng", "long", "longitude"})


def choose_features(
    source: Source, requested: Sequence[str] | None, available: Sequence[str], metric: str | None
) -> list[str]:
    """Return the `requested` columns or, by default, the features among those `available`."""
    table = source.preview
    if requested is not None:
        matches = (name for item in requested for name in _expand_pattern(table, item, available))
        return list(dict.fromkeys(matches))
    if metric == "haversine":
        if coordinates := find_coordinates(available):
            return coordinates
        raise UsageError(f"{table.name} has no clear lat and lon; pass --columns LAT,LON.")
    # A list column takes precedence, so the text beside it does not have to be read.
    types = {name: "vector" for name in available if is_vector(table.get_column(name))}
    infer = partial(infer_column_type, source, binary=metric in ("jaccard", "hamming"))
    types = types or dict(zip(available, map_columns(infer, available), strict=True))
    vectors = [name for name in types if types[name] == "vector"]
    features = vectors or [name for name in types if types[name] == "number"]
    ambiguous = [name for name in types if types[name] == "ambiguous" and not vectors]
    if len(vectors) > 1:
        cause = f"has the vectors {format_names(vectors)}"
    elif ambiguous:
        cause = f"has numbers mixed with text or codes in {format_names(ambiguous)}"
    elif not features:
        cause = f"has no numeric column other than ids among {format_names(available)}"
    elif len(features) > 1 and metric != "precomputed" and _is_row_counter(table, features[0]):
        cause = f"has a first column {features[0]!r} that may be row numbers"
    elif metric is None and len(features) > 2 and all(_match_coordinates(features)):
        cause = "has coordinates (for --metric haversine) beside other numbers"
    elif metric is None and (dominant := _find_dominant_column(source, features)):
        cause = f"has a column {dominant!r} whose range outweighs all others without --standardize"
    else:
        return features
    raise UsageError(f"{table.name} {cause}; name the features with --columns.")


def infer_column_type(source: Source, name: str, binary: bool = False) -> str:
    """Return "number", "vector", "ambiguous" or "other". With `binary`, booleans are numbers."""
    dtype, words = source.preview.cells[name].dtype, " ".join(_split_words(name))
    chunks = partial(source.iterate_chunks, name)
    if not (dtype.is_numeric() or dtype == pl.String):
        return "number" if binary and dtype == pl.Boolean else "other"
    has_fractions = ((chunk.cast_numbers(name).fill_nan(0) % 1 > 0).any() for chunk in chunks())
    if _ID_NAME.fullmatch(words) or (_INDEX_NAME.fullmatch(words) and not any(has_fractions)):
        return "other"
    if dtype.is_numeric():
        is_empty = all(chunk.cast_numbers(name).is_nan().all() for chunk in chunks())
        return "other" if is_empty else "number"
    counts: Counter[str] = Counter()
    for chunk in chunks():
        counts += count_cell_types(chunk.get_column(name), chunk.cast_numbers(name))
    counts["number" if binary else "text"] += counts.pop("boolean", 0)
    if counts["code"] or counts["text"] == counts.total():
        return "other"
    # Parsing a feature reports its first invalid cell, which is the most useful message.
    majority = max(("number", "vector"), key=counts.__getitem__)
    is_clear = 2 * counts[majority] >= counts.total() and not counts["ambiguous"]
    return majority if is_clear else "ambiguous"


def find_coordinates(names: Sequence[str]) -> list[str] | None:
    """Return the latitude and the longitude, if exactly one of `names` matches each."""
    latitudes, longitudes = _match_coordinates(names)
    is_unique = len(latitudes) == len(longitudes) == 1 and latitudes != longitudes
    return latitudes + longitudes if is_unique else None


def _match_coordinates(names: Sequence[str]) -> list[list[str]]:
    return [
        [name for name in names if fold_name(name) in spellings]
        or [name for name in names if spellings.intersection(_split_words(name))]
        for spellings in _COORDINATE_NAMES
    ]


def _expand_pattern(table: Table, item: str, available: Sequence[str]) -> list[str]:
    names = available if "*" in item and item not in table.cells else []
    matches = [name for name in names if fnmatchcase(fold_name(name), fold_name(item))]
    return matches or [table.find_column(item)]


def _is_row_counter(table: Table, name: str) -> bool:
    if name != table.cells.columns[0] or len(table) < 3 or _AXIS_NAME.fullmatch(fold_name(name)):
        return False
    values = table.cast_numbers(name).to_numpy()
    return values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _find_dominant_column(source: Source, names: Sequence[str]) -> str | None:
    """Return the column that alone would determine the Euclidean distances, if there is one."""
    if len(names) < 2 or find_coordinates(names):
        return None
    columns = (source.map_chunks(methodcaller("parse_numbers", name), [name]) for name in names)
    ranges = [float(column.max()) - float(column.min()) for column in columns]
    second, widest = map(int, np.argsort(ranges)[-2:])
    return names[widest] if 0 < ranges[second] < ranges[widest] / _DOMINANT_RANGE_RATIO else None


def _split_words(name: str) -> list[str]:
    """storeID, store_id and "Store ID" all give ["store", "id"]."""
    return re.findall(r"[^\W_]+|#", fold_name(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))
