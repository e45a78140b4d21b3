"""Takes tokens and passwords out of params, tags, text, addresses and copied files, and makes values plain JSON.

A value is a secret if its own shape says so, if its name does (`password`, `wandb_key`), or if its name may
(`my_token`) and it looks random.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from enum import Enum, auto
from functools import lru_cache
from typing import Any

from .errors import SourceError

REMOVED = "[removed]"
MAX_DEPTH = 100
_LONGEST_KEY = 200
_SHORTEST_SEARCHED = 8
"""A shorter secret may stand in a file by chance."""

# Names, in snake case.
_SERVICE = (
    "wandb|hf|huggingface|hub|openai|anthropic|claude|gemini|google|groq|mistral|cohere|deepseek|together|openrouter"
    "|comet|neptune|swanlab|clearml|mlflow|databricks|kaggle|roboflow|github|gh|gitlab|aws|s3|azure|slack|telegram|bot"
    "|storage_options"
)
_PURPOSE = "api|access|secret|private|account|license|encryption|subscription|auth|bearer|refresh|sas"
_LOGIN = "db|database|mysql|pg|postgres|redis|mongo|smtp|mail|email|ftp|ssh|proxy|user|admin|root|login"
_PASSWORD = rf"pass(?:word|wd|phrase|code)s?(?:_|$)|(?:^|\.|(?:^|_)(?:{_LOGIN}|{_SERVICE})_?)(?:pass|pwd?)$"
_SECRET = (
    rf"(?:secret|credential)s?(?:[_.]|$)|(?:^|[_.])(?:{_PURPOSE}|{_SERVICE})[_.]?(?:key|token|pat)s?(?:[_.]|$)"
    rf"|(?:^|[_.])(?:key|token)_(?:{_SERVICE})$|(?:^|\.)(?:auth|authorization|cookie)$|webhook(?:_url)?$"
)
_ABOUT_A_SECRET = r"[_.](?:file|path|dir|env|var|name|type|(?<!access_key.)ids?|len|length|size|count|loss|acc)$"
_ORDINARY = (
    r"(?:^|[_.])(?:pad|[be]o[a-z]|unk|sep|cls|mask|stop|start|end|image|video|audio|special|placeholder|sos|lang|next"
    r"|modifier|trigger|initializer|instance|class|cache|run|hash|sort|text|label|data|dataset|input|output|model|metric|public|object)_"
    r"(?:token|key)s?$"
)

# Values.
_PLACEHOLDER = (
    r"(?i)|<.*>|\[.*\]|\{.*\}|\$\{.*|\$\(.*|(?-i:\$[A-Z_]+)|none|null|true|false|[*x.?~-]{3,}|[~|>]|str|--[a-z].*"
    r"|(?:your|my|insert|enter)[-_ ].*(?:key|token|here|password)"
)
_PATH = r"~?/[\w.-]+/[\w./-]*|\.{1,2}/.*|[\w./-]+\.(?:json|txt|pem|ya?ml)"
_NUMBER = r"[-+]?[\d.]+(?:e[-+]?\d+)?"
_VERSION = r"=\d+\.\d.*|\d+\.\d+\.\d+(?:=.*)?"
"""After a package such as SecretStorage, as pip and conda list it."""
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_UNQUOTED = r"""[^\s"'`&,;\\<\[|]"""

# Secrets by their own shape. The group is the secret; none can backtrack over more than a bounded stretch.
_SHAPES = (
    r"://[^\s/:@]{0,256}:(?!\d+/)(?![$<{\[])([^\s/]{1,2048}|[^\s@]{1,256})(?=@)",
    r"https?://([\w-]{20,2048})(?=@)",
    rf"(?i)[?&](?:sig|[\w-]{{0,20}}(?:signature|credential|token)|key)=(?![${{])({_UNQUOTED}+)",
    r"(?i)\b(?:bearer|authorization: basic) ([\w.~+/=-]{16,})",
    r"(?:hooks\.slack\.com/services/|discord\.com/api/webhooks/|api\.telegram\.org/bot(?=\d))([\w/:-]+)",
    r"""(?:wandb|swanlab)[ .]login(?:\((?:\w+ ?= ?)?\\?["']|"""
    r"""(?: +--?[\w-]+(?:[= ]http\S+)?){0,3} +["']?)(\w[\w-]{19,})""",
    r"(?<![\w-])(hf_[A-Za-z0-9]{20,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|wandb_v1_\w{30,}|AIza[\w-]{35}"
    r"|sk-(?:proj-|ant-|or-|svcacct-)[\w-]{20,}|(?:sk-|gsk_|xai-|r8_|pplx-|npm_)[A-Za-z0-9]{32,}|[rs]k_live_\w{20,}"
    r"|A[KS]IA[A-Z0-9]{16}|dapi[0-9a-f]{32}|xox[abps]-[\w-]{20,}|pypi-AgE[\w-]{50,}"
    r"|eyJ[\w-]{10,2048}\.eyJ[\w-]{10,8192}\.[\w-]{10,})",
    r"\b(?:curl [^\n]{0,200}?(?:-u|--user) [\"']?[\w.@-]{1,80}:|(?:sshpass|docker login)(?: [^\n]{0,200}?)? -p ?"
    rf"|mysql\w* [^\n]{{0,200}}?(?<= )-p)(?![$<{{])({_UNQUOTED}+)",
    r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\w\s+/=\\]*)",
)
# A name with its value: an assignment, YAML, JSON, W&B's wrapping, a row of a table, aligned columns, a flag. After a
# comma or a tag, as in a call or in XML, only a random value counts.
_NAMED = (
    r"(?i)(?:pass|pw|key|token|secret|credential|auth|cookie|webhook)[\w.-]{0,40}+(?=(?P<closing>\\?[\"'`*]{0,2}+\]?)"
    r"(?P<between>:\s{1,40}+(?:desc: .{0,80}\n {1,40})?value: |: ?\{\s{0,40}\"value\": ?"
    r"|: ?(?:str|Optional\[str\]|str \| None) ?= ?|:[ \t]{0,9}(?:[>|]-?\r?\n {1,40}|\r?\n {0,40}- )| ?[=:] ?\[(?=[\"'])"
    r"|[ \t]{0,80}+[=:|│][ \t]{0,80}+|[ \t]\.{3,80} |[ \t]{1,80}+|(?P<loose>>|, ?(?:(?:type=str, )?default=)?))"
    rf"""(?:\\?(?P<quote>["'`])(?P<quoted>(?:(?!\\?(?P=quote))[^\n]){{1,4096}})|(?P<bare>{_UNQUOTED}{{1,4096}})))"""
)
_MAY_HOLD_SECRET = re.compile(
    r"(?i)[?&@]|pass|pw|key|token|secret|credential|auth|cookie|bearer|hook|curl |login|mysql|[\w-]{20}"
)
_REST_OF_LINE = re.compile(r"[^\s:=#]{0,200}+(?: [^\s:=#]{1,200}+){0,9}(?= +#|\r?$)", re.MULTILINE)
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")
_CODE = re.compile(r"(?i).*\.(?:pyi?|ipynb|js|ts|java|go|rs|c|h|cc|cpp|cu|lua|r|md|rst|patch|diff)")


class _Name(Enum):
    """What a name says about its value."""

    PASSWORD = auto()
    SECRET = auto()
    MAYBE_TOKEN = auto()
    MAYBE_KEY = auto()
    NOTHING = auto()


def text_without_secrets(text: str) -> str:
    if not _MAY_HOLD_SECRET.search(text):
        return text
    text = _without_shapes(text)
    return _without_named(text, [found for found in _named_values(text) if _is_secret_in_text(*found)])


def file_without_secrets(content: bytes, name: str, known: Collection[str] = ()) -> bytes:
    """A copied text file, changed only where it certainly has a secret. `known` are those of the run's params."""
    text = _without_shapes(content.decode(errors="surrogateescape"))
    is_code = bool(_CODE.fullmatch(name))
    text = _without_named(text, [found for found in _named_values(text) if _is_certain(*found, is_code)])
    for secret in sorted(known, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SEARCHED:
            text = text.replace(secret, REMOVED)
    return text.encode(errors="surrogateescape")


def secrets_in(value: Any, key: str = "") -> set[str]:
    """The values that `without_secrets` removes for their names."""
    found: set[str] = set()
    _cleaned(value, key, 0, Counter(), found)
    return found


def without_secrets(value: Any, skipped: Counter[str] | None = None, key: str = "") -> Any:
    """A copy made of JSON types only, with each secret replaced and counted."""
    return _cleaned(value, key, 0, Counter() if skipped is None else skipped, set())


def _cleaned(value: Any, key: str, depth: int, skipped: Counter[str], found: set[str]) -> Any:
    if depth > MAX_DEPTH:
        raise SourceError(f"params are nested more than {MAX_DEPTH} deep, at {key!r}")
    if isinstance(value, Mapping):
        # What an object is called bears on its fields: `wandb.key`, `secrets.db`, and W&B's `token.value`.
        above = f"{key[-_LONGEST_KEY:]}." * bool(key)
        return {_storable(k): _cleaned(v, f"{above}{k}", depth + 1, skipped, found) for k, v in value.items()}
    if isinstance(value, list | tuple):
        # In a command line, the flag before a value is its key.
        keys = [key, *(item if isinstance(item, str) and item.startswith("--") else key for item in value)]
        return [_cleaned(v, k, depth + 1, skipped, found) for k, v in zip(keys, value, strict=False)]
    if value is None or isinstance(value, bool | float):
        return value
    if isinstance(value, int) and not (_kind_of(key) is _Name.PASSWORD and abs(value) > 999):
        return value
    text = _storable(value)
    if _is_secret(_kind_of(key), text):
        found.add(text)
        clean = REMOVED
    else:
        clean = text_without_secrets(text)
    if clean != text:
        skipped["secrets"] += 1
    return clean


@lru_cache(4096)
def _kind_of(name: str) -> _Name:
    if not _MAY_HOLD_SECRET.search(name) and not re.search("(?i)pat|api|access", name):
        return _Name.NOTHING
    name = re.sub(r"(?<=[a-z\d])(?=[A-Z])|[-\s/]+", "_", name[-_LONGEST_KEY:].strip("- ")).lower()
    name = name.removesuffix(".value")
    if re.search(_ABOUT_A_SECRET, name):
        return _Name.NOTHING
    if re.search(_PASSWORD, name):
        return _Name.PASSWORD
    if re.search(_SECRET, name):
        return _Name.SECRET
    if re.search(_ORDINARY, name):
        return _Name.NOTHING
    if re.search(r"token$|(?:^|[_.])(?:token_[a-z\d]+|pass|pwd?|auth|cookie)$", name):
        return _Name.MAYBE_TOKEN
    may_be_key = re.search(rf"(?:^|[_.])keys?(?:_[a-z\d]+)?$|(?:{_SERVICE})[_.](?:api|login|access)$", name)
    return _Name.MAYBE_KEY if may_be_key else _Name.NOTHING


def _is_secret(kind: _Name, value: str) -> bool:
    if kind is _Name.NOTHING or re.fullmatch(_PLACEHOLDER, value):
        return False
    if kind in (_Name.PASSWORD, _Name.SECRET):
        return _is_random(value, 16) or not re.fullmatch(_PATH, value)
    return _is_random(value, 7 if kind is _Name.MAYBE_TOKEN else 16)


def _is_random(value: str, length: int) -> bool:
    """Whether it is one word, with a stretch this long that mixes letters with digits, or changes case often."""
    if len(value) > 8192 or re.search(r"\s|^[./~]|\.[a-z]{2,5}$", value):
        return False
    if re.search(_UUID, value):
        return True
    stretches = [part for part in re.findall(r"[A-Za-z\d+]+", value) if len(part) >= length]
    mixed = any(not part.isalpha() and not part.isdigit() for part in stretches)
    return mixed or any(len(part) >= 20 and 6 * len(re.findall("[a-z][A-Z]", part)) > len(part) for part in stretches)


def _named_values(text: str) -> Iterator[tuple[re.Match[str], _Name, str]]:
    """Each value whose name may be a secret's, with what the name says, and the name."""
    for found in re.finditer(_NAMED, text):
        before = text[max(found.start() - 60, 0) : found.start()]
        # The name may have two words, as in `API key`.
        start = re.match(r"[\w.-]+| [A-Za-z]+\b|", before[::-1])
        name = (start[0][::-1] if start else "") + found[0]
        kind = _kind_of(name)
        if " " in name and kind not in (_Name.PASSWORD, _Name.SECRET):
            kind = _kind_of(found[0])
        if kind is not _Name.NOTHING:
            yield found, kind, name


def _is_secret_in_text(found: re.Match[str], kind: _Name, name: str) -> bool:
    value = found["quoted"] or found["bare"]
    if re.fullmatch(_NUMBER, value) and not (kind is _Name.PASSWORD and value.isdigit() and len(value) > 3):
        return False
    if re.fullmatch(_VERSION, value):
        return False
    in_a_sentence = found["loose"] or (found["between"] == " " and not name.startswith("--"))
    is_plain_word = re.fullmatch(r"(?i)(?:\w+ )?(?:pass|pw|auth|authorization|cookie|secrets?|credentials?)", name)
    if in_a_sentence or (is_plain_word and "=" not in found["between"] and not found["quote"]):
        return _is_secret(kind, value) and _is_random(value, 16 if in_a_sentence else 7)
    return _is_secret(kind, value)


def _is_certain(found: re.Match[str], kind: _Name, name: str, is_code: bool) -> bool:
    if not _is_secret_in_text(found, kind, name):
        return False
    value = found["quoted"] or found["bare"]
    is_random = _is_random(value, 16) and "(" not in value
    if kind not in (_Name.PASSWORD, _Name.SECRET):
        # Data sets have random tokens and keys too, but not as flags, environment variables or arguments of a login.
        line = found.string[max(found.start() - 80, 0) : found.start()].rpartition("\n")[2]
        return is_random and (name.startswith("--") or name.isupper() or "login" in line)
    if is_random:
        return True
    # In code, a bare word is a variable, and `"api_key"` a name. A vocabulary has `password` with a number.
    if is_code and re.fullmatch(r"(?i)[a-z_-]*(?:key|secret|pass|token|license)[a-z_-]*", value):
        return False
    is_assigned = bool(re.search("[=:]", found["between"])) or name.startswith("--")
    is_literal = bool(found["quote"]) or not (is_code or re.search(r"[(\[]|^[a-z_]+\.[a-z_.]+$", value))
    return is_assigned and is_literal and not value.isdigit() and " " not in name and not re.search(r"[{%]\w", value)


def _without_shapes(text: str) -> str:
    for shape in _SHAPES:
        text = re.sub(shape, lambda found: found[0][: found.start(1) - found.start()] + REMOVED, text)
    return text


def _without_named(text: str, secrets: list[tuple[re.Match[str], _Name, str]]) -> str:
    pieces, done = [], 0
    for found, kind, name in secrets:
        start, end = found.span("quoted" if found["quote"] else "bare")
        # In YAML, a password on a line of its own may have spaces and marks in it.
        is_alone = text[max(found.start() - 80, 0) : found.start()].rpartition("\n")[2].strip() in name
        if kind is _Name.PASSWORD and is_alone and found["between"] == ": " and not found["closing"] and found["bare"]:
            end = rest.end() if (rest := _REST_OF_LINE.match(text, end)) else end
        if start >= done:
            pieces += [text[done:start], REMOVED]
            done = end
    return "".join(pieces) + text[done:]


def _storable(value: object) -> str:
    return _UNSTORABLE.sub("\ufffd", str(value))
