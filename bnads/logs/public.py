"""The formats of two public data sets: Criteo's display ads, and MovieLens 100K and 1M."""

import io
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from bnads.core.errors import InputError
from bnads.core.files import PathLike

Schema = dict[str, type[pl.DataType]]

_CRITEO: Schema = {
    "click": pl.Int8,
    **{f"I{number}": pl.Float64 for number in range(1, 14)},
    **{f"C{number}": pl.String for number in range(1, 27)},
}
_RATINGS: Schema = {"user": pl.Int64, "item": pl.Int64, "rating": pl.Float64, "time": pl.Int64}
_GENRES = (
    "unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary",
    "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi",
    "Thriller", "War", "Western",
)  # fmt: skip
_LIKED = 4  # stars from which a rating counts as a click


@dataclass(frozen=True, eq=False)
class Ratings:
    """Who rated what and when, with what is known of the users and the items."""

    ratings: pl.DataFrame  # user, item, rating, time (seconds since 1970)
    users: pl.DataFrame  # user, age, gender, occupation
    items: pl.DataFrame  # item, genres (a list)

    def as_log(self) -> pl.DataFrame:
        """An ad log in which a rated film is an impression, and four stars or more a click."""
        return self.ratings.join(self.users, on="user", maintain_order="left").select(
            "user",
            *self.users.columns[1:],
            ad="item",
            time=pl.from_epoch("time"),
            click=(pl.col("rating") >= _LIKED).cast(pl.Int8),
        )


def read_criteo(path: PathLike) -> pl.DataFrame:
    """Criteo's rows as a log: `click`, the numbers I1 to I13 and the labels C1 to C26.

    Criteo does not say which column is the ad, so every row shows the one ad "criteo".
    """
    frame = _read(Path(path), "Criteo", "\t", _CRITEO, required=("click",))
    if (wrong := (~frame["click"].is_in([0, 1])).arg_true()).len():
        raise InputError(f"{path}, row {wrong[0] + 1:,}: the first column must be 0 or 1.")
    return frame.with_columns(ad=pl.lit("criteo"))


def read_movielens(folder: PathLike) -> Ratings:
    """An unzipped MovieLens 100K (u.data, u.user, u.item) or 1M (ratings.dat, ...) folder."""
    root = Path(folder)
    if (root / "u.data").is_file():
        found = _read_100k(root)
    elif (root / "ratings.dat").is_file():
        found = _read_1m(root)
    else:
        raise InputError(
            f"{folder} holds neither u.data nor ratings.dat. "
            "Give the unzipped folder of MovieLens 100K or 1M."
        )
    for key, table in (("user", found.users), ("item", found.items)):
        if (twice := table.filter(pl.col(key).is_duplicated())).height:
            raise InputError(f"{folder} describes {key} {twice[key][0]} twice.")
        if (missing := found.ratings.join(table, on=key, how="anti")).height:
            raise InputError(f"{folder} rates {key} {missing[key][0]} but does not describe it.")
    return found


def _read_100k(root: Path) -> Ratings:
    name = "MovieLens 100K"
    users: Schema = {"user": pl.Int64, "age": pl.Float64}
    users |= dict.fromkeys(("gender", "occupation", "zip"), pl.String)
    items: Schema = {"item": pl.Int64}
    items |= dict.fromkeys(("title", "released", "on_video", "address"), pl.String)
    items |= dict.fromkeys(_GENRES, pl.Int8)
    genres = pl.concat_list(pl.when(pl.col(genre) == 1).then(pl.lit(genre)) for genre in _GENRES)
    return Ratings(
        _read(root / "u.data", name, "\t", _RATINGS, required=tuple(_RATINGS)),
        _read(root / "u.user", name, "|", users, required=("user",)).drop("zip"),
        _read(root / "u.item", name, "|", items, required=("item",)).select(
            "item", genres=genres.list.drop_nulls()
        ),
    )


def _read_1m(root: Path) -> Ratings:
    name = "MovieLens 1M"
    users: Schema = {"user": pl.Int64, "gender": pl.String, "age": pl.Float64}
    users |= {"occupation": pl.String, "zip": pl.String}
    items: Schema = {"item": pl.Int64, "title": pl.String, "genres": pl.String}
    return Ratings(
        _read(root / "ratings.dat", name, "::", _RATINGS, required=tuple(_RATINGS)),
        _read(root / "users.dat", name, "::", users, required=("user",)).select(
            "user", "age", "gender", "occupation"
        ),
        _read(root / "movies.dat", name, "::", items, required=("item",)).select(
            "item", pl.col("genres").fill_null(_GENRES[0]).str.split("|")
        ),
    )


def _read(
    path: Path, name: str, separator: str, schema: Schema, required: tuple[str, ...]
) -> pl.DataFrame:
    """A file with no header and no quoting. Only titles, which go unused, are not ASCII."""
    try:
        source = io.BytesIO(path.read_bytes().replace(b"::", b"\t")) if separator == "::" else path
        frame = pl.read_csv(
            source,
            has_header=False,
            separator=separator.replace("::", "\t"),
            quote_char=None,
            schema=schema,
            encoding="utf8-lossy",
            glob=False,
        ).filter(pl.any_horizontal(pl.all().is_not_null()))
    except OSError as cause:
        raise InputError(f"Cannot read {path}: {cause.strerror or cause}.") from cause
    except pl.exceptions.PolarsError as cause:
        raise InputError(
            f"{path} is not in {name}'s format of {len(schema)} columns with no header: "
            f"{str(cause).splitlines()[0]}"
        ) from cause
    if not frame.height:
        raise InputError(f"{path} has no rows.")
    for column in required:
        if (blank := frame[column].is_null().arg_true()).len():
            raise InputError(f"{path}, row {blank[0] + 1:,}: {column} is blank.")
    return frame
