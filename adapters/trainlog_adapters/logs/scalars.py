"""Numbers, durations and dates as logs spell them. Each function gives None for text that is something else."""

import re
from datetime import MAXYEAR, datetime, timedelta, tzinfo
from functools import lru_cache

from .patterns import regex

MAX_LENGTH = 400
ZONES = {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "BRT": -3, "BST": 1, "CET": 1}
ZONES |= {"CEST": 2, "EET": 2, "EEST": 3, "MSK": 3, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11}
"""Hours ahead of UTC. CST and IST each name several zones, so they are read as no zone at all."""

_DIGITS = r"(?:\d++\.?\d*+|\.\d++)"
NUMBER = rf"[-+]?(?:{_DIGITS}(?:[eE][-+]?\d++)?|(?i:nan|inf(?:inity)?))"
"""A regular expression, without groups, for what `float` takes."""
BRACKETED = r"[(\[][^()\[\]]*+[)\]]?"
"""Brackets with all that is in them, five deep. A line may end before they close."""
for _ in range(4):
    BRACKETED = rf"[(\[](?:[^()\[\]]++|{BRACKETED})*+[)\]]?"

_GROUPED = r"[-+]?[1-9]\d{0,2}(?:[,' \u00a0\u202f]\d{3})++(?:\.\d++)?"
_SPELLED = regex(rf"(?:(?P<grouped>{_GROUPED})|(?P<plain>{NUMBER})) ?%?")
# tensor(0.5, device='cuda:0'), DTensor(local_tensor=588.0, ...), np.float32(0.5), array([0.5]), tf.Tensor(0.5, ...)
_WRAPPED = regex(
    rf"(?:[A-Za-z_][\w.]*+\((?:\w++=)?){{1,3}}(?:\[++({NUMBER})\]++|({NUMBER}))(?:\)|, ?[A-Za-z_])"
    rf"|<tf\.Tensor: shape=\(\), dtype=\w++, numpy=({NUMBER})>|\[({NUMBER})\]$"
)
_CLOCK_FACE = regex(r"(?:(\d++)(?: days?,? |-|d ?))?(?:(\d++):)?(\d++):(\d\d?(?:[.,]\d++)?)")
_TIME_OF_DAY = regex(r"(?<=\d):([0-5]\d)(?::([0-5]\d(?:[.,]\d++)?))?(?![\d:])")
_UNITS = {"ms": 0.001, "milliseconds": 0.001, "us": 1e-6}
_UNITS |= dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1)
_UNITS |= dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60)
_UNITS |= dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600)
_UNITS |= dict.fromkeys(("d", "day", "days"), 86400)
_AMOUNT = regex(rf"({_DIGITS}) ?([a-z]++)[,: ]*+")
_AMOUNTS = regex(f"(?:{_AMOUNT.pattern})++")


def parse_number(text: str) -> float | None:
    """Also with thousands separators, a percent sign (the number stays as written), or inside a tensor's repr."""
    text = text.strip().replace("\u2212", "-")
    if spelled := _SPELLED.fullmatch(text):
        return float(spelled["plain"] or re.sub(r"[^-\d.]", "", spelled["grouped"]))
    wrapped = _WRAPPED.match(text)
    return float(wrapped[wrapped.lastindex or 0]) if wrapped else None


def parse_duration(text: str) -> float | None:
    """Seconds from `02:12`, `0:02:12`, `4 days, 7:19:52`, `1m 42s` or `193ms`."""
    text = text.strip().lower()
    if len(text) > MAX_LENGTH:
        return None
    if face := _CLOCK_FACE.fullmatch(text):
        days, hours, minutes, seconds = face.groups("0")
        return ((float(days) * 24 + float(hours)) * 60 + float(minutes)) * 60 + float(seconds.replace(",", "."))
    amounts = _AMOUNT.findall(text) if _AMOUNTS.fullmatch(text) else []
    if amounts and all(unit in _UNITS for _, unit in amounts):
        return sum(float(amount) * _UNITS[unit] for amount, unit in amounts)
    return None


def parse_date(text: str, zone: tzinfo | None, day_first: bool = False) -> float | None:
    """Unix seconds from a date that has a year. `zone` is for one that names none; None is the local zone."""
    text = text.strip()
    if not 6 <= len(text) <= MAX_LENGTH:
        return None
    try:
        moment = datetime.fromisoformat(text.replace("/", "-"))
    except ValueError:
        # dateutil takes a hundred times as long, so it is asked once for each hour of a log.
        face = _TIME_OF_DAY.search(text)
        hour = _spelled_date(text[: face.start()] + ":00" + text[face.end() :] if face else text, day_first)
        if hour is None:
            return None
        seconds = int(face[1]) * 60 + float((face[2] or "0").replace(",", ".")) if face else 0
        moment = hour + timedelta(seconds=seconds)
    try:
        return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp() if moment.year > 1970 else None
    except ValueError, OverflowError, OSError:
        return None


@lru_cache(maxsize=64)
def _spelled_date(text: str, day_first: bool) -> datetime | None:
    from dateutil.parser import parse

    try:
        moment = parse(text, default=datetime.min, dayfirst=day_first and not text[:4].isdigit(), tzinfos=_zone_named)
    except ValueError, ArithmeticError:
        return None
    return moment if moment.year < MAXYEAR else None


def _zone_named(name: str | None, offset: int | None) -> int | None:
    return round(3600 * ZONES[name]) if offset is None and name in ZONES else offset
