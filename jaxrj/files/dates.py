"""The text of a column as dates. Each pattern of digits and words is parsed once, for all its rows."""

import collections
import functools
import re

import numpy as np

from jaxrj.files.cells import Column

_MONTHS = "january february march april may june july august september october november december"
MONTHS = {name[:n]: i for i, name in enumerate(_MONTHS.split(), 1) for n in (3, 4, 9)}
WEEKDAYS = {f"{d}day"[:n] for d in ("mon", "tues", "wednes", "thurs", "fri", "satur", "sun") for n in (3, 9)}
_EAST = {0: "Z UTC GMT WET", 1: "BST CET WEST WAT", 2: "CEST EET SAST", 3: "EEST MSK", 9: "JST KST"}
_EAST |= {10: "AEST", 11: "AEDT", 12: "NZST", 13: "NZDT", -3: "ADT BRT", -4: "EDT", -5: "EST CDT"}
_EAST |= {-6: "CST MDT", -7: "MST PDT", -8: "PST AKDT", -9: "AKST", -10: "HST"}
_ZONES = {name: 3600 * hours for hours, names in _EAST.items() for name in names.split()}
CLOCK = re.compile(
    r"(?i)((?<=\d)T|(?<!\d)(?=\d\d?(:\d\d| ?[ap]m)))(?P<hour>\d\d?)(:?(?P<minute>\d\d)"
    r"(:?(?P<second>\d\d)([.,](?P<fraction>\d{1,6})\d*)?)?)?(\s?(?P<half>[ap])\.?m\b\.?)?"
    r"( (?P<year>\d{4}))?( ?(?P<zone>(?-i:[A-Z]{3,5})|z|utc)\b)?"
    r"( ?(?P<sign>[-+])(?P<east_hour>\d\d?):?(?P<east_minute>\d\d)?( [a-z]+| ?[(\[].*)?)?"
)
# What a date's numbers mean, by its parts: Y has four digits, n one or two, and M is a month's name.
# The whole column settles which of `a` and `b` is the day, and whether `short` is a year.
_FIELDS = {"Ynn": "year month day", "nnY": "a b year", "nnn": "a b yy", "Yn": "year month", "YM": "year"}
_FIELDS |= {"nMY": "day year", "MnY": "day year", "nMn": "day yy", "Mnn": "day yy", "YMn": "year day"}
_FIELDS |= {"nY": "month year", "MY": "year", "Mn": "short", "nM": "short", "n?Y": "day year"}
_FIELDS |= {"YQn": "year quarter", "QnY": "quarter year", "nQY": "quarter year", "Qnn": "quarter yy"}
_OTHER = "choose another column with --time, or keep the order of the rows with --time none"
type Fields = dict[str, np.ndarray]


@functools.lru_cache(4096)
def layout(cell: str) -> dict:
    """The fields of a date, most as slices of the cell. Empty if it is not spelled like a date."""
    fields: dict = {"day": 1}
    if clock := CLOCK.search(cell):
        fields |= {k: slice(*clock.span(k)) for k, v in clock.groupdict("").items() if v.isdecimal()}
        fields |= {"half": " ap".find((clock["half"] or " ").lower()), "west": clock["sign"] == "-"}
        fields["zone"] = "UTC" if clock["sign"] else (clock["zone"] or "").upper()
        fields |= {"east": _ZONES.get(fields["zone"], 0), "tick": 10 ** (6 - len(clock["fraction"] or ""))}
        head = clock.start("year") if clock["year"] else clock.end()  # git writes the year before the offset
        cell = cell[: clock.start()].ljust(head) + (clock["year"] or cell[head:])
        if cell[:8].isdecimal() and len(cell.strip()) == 8:
            return fields | {"year": slice(4), "month": slice(4, 6), "day": slice(6, 8)}
    parts, spans = "", []
    for token in re.finditer(r"[0-9]+|[^\W0-9]+", cell):
        if (word := token[0].lower()).isdecimal():
            parts += {1: "n", 2: "n", 4: "Y"}.get(len(word), "!")
            spans.append(slice(*token.span()))
        elif word not in WEEKDAYS | {"st", "nd", "rd", "th", "at", "m"}:
            parts += "M" if word in MONTHS else "Q" if word == "q" else "?"
            fields["month"] = MONTHS.get(word, 0)
    dotted = cell.count(".") > 1 and ("Y" in parts or len(cell.strip()) == 8)  # unlike 2024.5 or 3.11.10
    if parts not in _FIELDS or not (parts.strip("Yn") or set(cell[1:]) & set("-/Mm") or dotted):
        return {}
    return fields | dict(zip(_FIELDS[parts].split(), spans, strict=True))


def _fields(column: Column) -> Fields:
    """Each field of each row, with -1 where it has none. A gap takes those of the first date."""
    rows = np.where(filled := column.where(), np.arange(len(filled)), filled.argmax())
    fields: Fields = collections.defaultdict(lambda: np.full(len(rows), -1, np.int32))
    for code, pattern in enumerate(column.patterns[0]):
        alike = np.flatnonzero(column.patterns[1][rows] == code)
        text = "".join(column.cells[rows[alike]].tolist()).encode("ascii", "replace")
        digits = np.frombuffer(text, np.uint8).reshape(len(alike), len(pattern)).T
        for name, value in layout(pattern).items():
            if isinstance(value, slice):
                value = functools.reduce(lambda a, b: 10 * a + b, digits[value].astype(np.int32) - ord("0"))
            fields[name][alike] = 0 if name == "zone" else value
    return fields


def in_order(x: np.ndarray) -> bool:
    return bool((x[1:] >= x[:-1]).all() or (x[1:] <= x[:-1]).all())


def _calendar(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    first = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    days = first.astype("M8[D]") + (day - 1).astype("m8[D]")
    days[(month < 1) | (month > 12) | (days.astype("M8[M]") != first)] = "NaT"
    return days


def _with_centuries(year: np.ndarray, yy: np.ndarray) -> np.ndarray:
    """Where `year` is -1, `yy` in the centuries that keep the years in order or together, before 2050."""
    if not (short := year < 0).any():
        return year
    run = np.unwrap(np.where(short, yy, year % 100), period=100)
    if not in_order(run):
        seen = np.unique(run % 100)
        first = seen[np.diff(seen, prepend=seen[-1] - 100).argmax()]  # after the longest pause
        run = first + (run - first) % 100
    shift = (2049 - run.max()) // 100 * 100 if short.all() else (year - run)[~short][0]
    return np.where(short, run + shift, year)


def _days(f: Fields, order: str) -> np.ndarray:
    """The days, or NaT, taking a date such as 01/02/03 in the order "dmy", "mdy" or "ymd"."""
    yy = np.maximum(f["yy"], f["short"])
    named = {"y": yy, "m": np.where(f["quarter"] < 0, f["month"], 3 * f["quarter"] - 2), "d": f["day"]}
    by_place = dict(zip(order, (f["a"], f["b"], yy), strict=True))
    yy, month, day = (np.where(f["a"] < 0, named[part], by_place[part]) for part in "ymd")
    return _calendar(_with_centuries(f["year"], yy), month, day)


def _doubt(days: np.ndarray) -> tuple[int, bool]:
    """Against a reading: its impossible dates, and not running through over 12 days without a long pause."""
    steps, failures = np.diff(np.unique(days)).astype(float), np.isnat(days).sum()
    return failures, not (len(steps) > 11 and in_order(days) and steps.max() < 10 * np.median(steps))


def _likeliest_days(column: Column, f: Fields) -> np.ndarray:
    """Of dates such as 01/02/03, in the order that leaves least doubt. A tie is refused."""
    days, rival = sorted([_days(f, "dmy"), _days(f, "mdy")], key=_doubt)
    fix = "Pass --day-first or --month-first, or write dates as 2024-03-19"
    tied = _doubt(rival) == _doubt(days) and not np.isnat(days).any()
    column.refuse(tied & (days != rival), f"may have the day or the month first. {fix}")
    if (f["year"] < 0).all() and column.share(lambda cell: (cell[:2] + cell[3:5]).isdecimal()) == 1:
        rival = _days(f, "ymd")
        likely = _doubt(rival) <= _doubt(days) and not np.isnat(rival).any()
        column.refuse(likely & (days != rival), f"may have the year first. {fix}")
    return days


def _lacks_years(f: Fields) -> bool:
    """Whether the number in dates such as Mar 19 moves within months, as a day would."""
    new_number, new_month = np.diff(f["short"]) != 0, np.diff(f["month"]) != 0
    return (new_number & ~new_month).sum() > new_month.sum() and f["short"].max() <= 31


def _seconds_east(column: Column, f: Fields) -> np.ndarray:
    """Of UTC, by each row's offset or time zone."""
    zones = {layout(pattern).get("zone") for pattern in column.patterns[0]} - {None}
    unknown = column.where(lambda cell: len(zones) > 1 and layout(cell).get("zone", "Z") not in _ZONES)
    column.refuse(unknown, "has an unknown time zone, or lacks one. Write offsets such as +01:00")
    offset = (1 - 2 * f["west"]) * (3600 * f["east_hour"].clip(0) + 60 * f["east_minute"].clip(0))
    if zones == {"CST"}:  # alone, it may be China's
        return offset
    return offset + np.where(f["hour"] < 0, 0, f["east"])


def dates(column: Column, day_first: bool | None) -> np.ndarray:
    """The column as datetime64, with NaT for gaps. Times with an offset or a time zone become UTC."""
    column.refuse(column.where(lambda c: not layout(c)), f"is not a date. Correct the row, or {_OTHER}")
    f = _fields(column)
    if day_first is None and (f["a"] >= 0).any():
        days = _likeliest_days(column, f)
    else:
        days = _days(f, "mdy" if day_first is False else "dmy")
    why = f"may be a day without a year. Write the year in full, or {_OTHER}"
    column.refuse(np.array([_lacks_years(f)]), why)
    east = _seconds_east(column, f)
    hour, minute, second, fraction = (f[k].clip(0) for k in ("hour", "minute", "second", "fraction"))
    has_am_pm = f["half"] > 0
    wrong = np.isnat(days) | (hour > np.where(has_am_pm, 12, 24)) | (minute > 59) | (second > 60)
    column.refuse(wrong, f"is no date, or not in the order of the others. Correct the row, or {_OTHER}")
    hour_of_day = np.where(has_am_pm, hour % 12 + 12 * (f["half"] - 1), hour)
    seconds = 3600 * hour_of_day + 60 * minute + second - east
    times = days + seconds.astype("m8[s]") + (fraction * f["tick"]).astype("m8[us]")
    if f["half"].max() == 0 and hour.min() == 1 and hour.max() == 12 and not in_order(times):
        column.refuse((days[1:] == days[:-1]) & (abs(np.diff(hour)) == 11), "may lack AM or PM. Add them")
    return _coarsest(np.where(column.where(), times, np.datetime64("NaT", "us")))


def numeric_times(name: str, values: np.ndarray) -> np.ndarray:
    """Dates where the numbers are epoch times, 20240306, 202403 or spreadsheet days; else the numbers."""
    low, high = values.min(), values.max()
    whole = bool((values == np.round(values)).all()) and max(-low, high) < 2**53
    for scale, first_day in ((10**2, 10**6), (10**4, 0), (10**10, 0)):
        if whole and low >= 1800 * scale and high < 2200 * scale:
            full = values.astype(np.int64) * (10**10 // scale) + first_day
            month, day, hour, minute, second = (full // 100**i % 100 for i in range(4, -1, -1))
            if not np.isnat(days := _calendar(full // 10**10, month, day)).any() and hour.max() < 24:
                return _coarsest(days + (3600 * hour + 60 * minute + second).astype("m8[s]"))
    for per_second in (1, 1e3, 1e6, 1e9):
        if low >= 3e8 * per_second and high < 4.2e9 * per_second:  # 1979 to 2103
            return _coarsest(np.round(values * (1e6 / per_second)).astype(np.int64).astype("M8[us]"))
    if name.casefold() in ("date", "datetime") and low >= 20_000 and high < 70_000:
        return _coarsest(np.datetime64("1899-12-30") + np.round(values * 86_400).astype("m8[s]"))
    return values.astype(np.int64) if whole else values


def _coarsest(times: np.ndarray) -> np.ndarray:
    coarser = map(times.astype, ("M8[D]", "M8[s]", "M8[ms]"))
    return next((each for each in coarser if np.array_equal(each, times, equal_nan=True)), times)
