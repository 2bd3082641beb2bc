"""`parameters.json`: a run's keywords under the Java library's names, and back."""

import json
import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, get_args

from codep_cli.errors import DataError, UsageError
from codep_cli.messages import warn
from codep_cli.options.declaration import Option, options_in
from codep_cli.options.search import DetectOptions
from codep_cli.reading.confounds import names_and_inputs
from codep_cli.reading.formats.opening import is_path
from codep_cli.reading.names import as_cell, axes_last
from codep_cli.search.catalogue import MEASURES, measure_named
from codep_cli.search.query import MOST_DEFAULT_BINS, Query

FORMAT_VERSION = 1

_JAVA_KEYS = (
    "tau",
    "topK",
    "minJump",
    "irreducibility",
    "nVectors",
    "nDimensions",
    "partition",
    "seed",
)


def _key_of(keyword: str) -> str:
    first, *rest = keyword.replace("irreducible", "irreducibility").split("_")
    return first + "".join(map(str.title, rest))


def _kind_of(option: Option) -> Any:
    """What JSON may hold for it."""
    if option.flag_type == list[str]:
        return str | list
    kinds = get_args(option.hint)
    if float in kinds:
        return option.flag_type | float | int
    return option.flag_type | int if int in kinds else option.flag_type


# Key in the file: the keyword, and what its value may be. The Java library shares the first set.
_STORED = {
    _key_of(keyword): (keyword, _kind_of(option))
    for keyword, option in options_in(DetectOptions).items()
    if option.stored
}
_SHARED = {key: _STORED[key] for key in _JAVA_KEYS}
_OWN = {key: stored for key, stored in _STORED.items() if key not in _JAVA_KEYS}
_LEADING = ("inputPath", "simMetricName", "maxPLeft", "maxPRight", "queryType")


def parameters_of(
    sources: Sequence[Any], query: Query, options: Mapping[str, Any]
) -> dict[str, Any]:
    """The record that repeats this run, from any folder. Data held in memory has no path."""
    paths = [_lasting(source) for source in sources]
    kind = (
        "TOPK" if query.keeps_best else "PROGRESSIVE" if options.get("progressive") else "THRESHOLD"
    )
    leading = (paths[0] if len(paths) == 1 else paths, query.traits.java_name, *query.pattern, kind)
    stored = {"partition": 0, "seed": 0, "join": "outer", **options, "top_k": query.top_k}
    stored |= {key: _as_flag(options.get(key)) for key in ("from_", "to", "resample")}
    stored |= {key: _lasting(options.get(key)) for key in ("groups", "positions")}
    stored["irreducible"] = query.irreducible
    stored["bins"] = query.bins if query.traits.has_bins else None
    stored["lags"] = ",".join(map(str, query.lags)) or None
    if not isinstance(options.get("holdout"), float):
        stored["holdout"] = _as_flag(options.get("holdout"))
    names, inputs = names_and_inputs(options.get("confounds"))
    stored["confounds"] = [*names, *(_lasting(each) or "(in memory)" for each in inputs)] or None
    return {
        **dict(zip(_LEADING, leading, strict=True)),
        **{key: stored.get(keyword) for key, (keyword, _) in _SHARED.items()},
        "codepFormat": FORMAT_VERSION,
        **{key: stored[word] for key, (word, _) in _OWN.items() if stored.get(word) is not None},
    }


def keywords_in(record: Mapping[str, Any]) -> dict[str, Any]:
    """Those that a record from `parameters_of` holds, apart from the measure and the pattern."""
    stored = (_SHARED | _OWN).items()
    return {keyword: record[key] for key, (keyword, _) in stored if record.get(key) is not None}


def read_parameters(
    path: str | os.PathLike[str], *, needs_inputs: bool = True
) -> tuple[list[str], dict[str, Any]]:
    """The inputs and keywords in a file of ours, or of the Java library's."""
    try:
        record = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not JSON: {error}.") from error
    is_request = isinstance(record, dict) and isinstance(record.get("parameters"), dict)
    if is_request:  # the form that the Java library reads, rather than the one that it writes
        inputs = record.get("input")
        if needs_inputs and isinstance(inputs, list) and len(inputs) > 1:
            raise UsageError(f"{path} lists several inputs. Give the one to search as FILE.")
        record = {"simMetricName": "pearson", "inputPath": inputs, **record["parameters"]}
    if not isinstance(record, dict) or "simMetricName" not in record:
        raise DataError(f"{path} is not a parameters file: it has no simMetricName.")

    def get(key: str, kind: Any) -> Any:
        value = record.get(key)
        items = value if isinstance(value, list) else []
        fits = isinstance(value, kind) and isinstance(value, bool) == (kind is bool)
        if value is not None and not (fits and all(isinstance(item, str) for item in items)):
            raise DataError(f"{path}: {key} cannot be {json.dumps(value)[:60]}.")
        return value

    version = get("codepFormat", int)
    if version and version > FORMAT_VERSION:
        raise DataError(f"{path} was written by a newer codep. Upgrade to run it.")
    keys = _SHARED | _OWN if version else _SHARED
    options = {keyword: get(key, kind) for key, (keyword, kind) in keys.items()}
    options["measure"] = measure_named(get("simMetricName", str) or "")
    if MEASURES[options["measure"]].has_bins and options.get("bins") is None:
        options["bins"] = MOST_DEFAULT_BINS
    sides = [get(key, int) for key in ("maxPLeft", "maxPRight")]
    if sides != [None, None]:
        options["pattern"] = [side or 0 for side in sides]
    kind = (get("queryType", str) or "TOPK").upper()
    if kind not in ("TOPK", "THRESHOLD", "PROGRESSIVE"):
        raise DataError(f"{path}: queryType is TOPK, THRESHOLD or PROGRESSIVE; not {kind}.")
    if kind != "TOPK" and options["tau"] is None:
        raise DataError(f"{path}: a {kind} query needs a tau.")
    options["progressive"] = kind == "PROGRESSIVE" or None
    if get("allowVectorOverlap", bool):
        raise UsageError(f"{path}: allowVectorOverlap is true, and codep's sides never overlap.")
    ignored = [
        key for key in record if key not in (*_LEADING, *keys, "codepFormat", "allowVectorOverlap")
    ]
    if not version:
        ignored += _as_java_means(options, kind)
        if not is_request:
            _doubt_rows(path, options, projected=bool(get("dimensionalityReduction", bool)))
    elif options["join"] is None:
        _as_0_2_means(options, several=isinstance(record.get("inputPath"), list))
    if ignored:
        warn(f"Ignored in {path}: {', '.join(ignored)}.")
    inputs = get("inputPath", str | list) or []
    given = {keyword: value for keyword, value in options.items() if value is not None}
    return [inputs] if isinstance(inputs, str) else inputs, given


def suited_to(measure: str, stored: dict[str, Any]) -> dict[str, Any]:
    """Less the keywords that only the file's own measure can take."""
    new, old = MEASURES[measure_named(measure)], MEASURES[stored["measure"]]
    suits = {
        "pattern": new.two_sided == old.two_sided,
        "min_gain": new.highest == 1,
        "per_target": new.two_sided,
        "combine": new.has_units,
        "signed": new.takes_signs,
        "bins": new == old,
    }
    return {keyword: value for keyword, value in stored.items() if suits.get(keyword, True)}


def _as_java_means(options: dict[str, Any], kind: str) -> list[str]:
    """Give the keywords that library's meaning. Returns the keys that this leaves unused."""
    unused = ["irreducibility"] if kind == "TOPK" and options["irreducible"] else []
    if kind == "TOPK":
        options.update(tau=None, irreducible=None)
    else:
        # A progressive run stops at any topK results. The best of them are such a set.
        options["top_k"] = (options["top_k"] or None) if kind == "PROGRESSIVE" else None
        options["progressive"] = None if options["top_k"] else options["progressive"]
        if options["measure"] == "total-correlation" and not options["min_jump"]:
            options["irreducible"] = True
    if MEASURES[options["measure"]].has_units:
        options["combine"] = "sum"
    if options["measure"] == "euclidean":
        options["transform"] = ["unit"]
    if not MEASURES[options["measure"]].two_sided and "pattern" in options:
        options["pattern"] = sum(options["pattern"])
    for keyword in ("min_jump", "n_vectors", "n_dimensions"):
        options[keyword] = options[keyword] or None  # there, 0 turns it off
    options["seed"] = abs(options["seed"] or 0)
    return unused


def _doubt_rows(path: object, options: dict[str, Any], *, projected: bool) -> None:
    """The library writes what it ended up with into nDimensions, not what it was asked for."""
    advice = "If the run was on a part of the rows, give its --n-dimensions"
    if projected and options["n_dimensions"]:
        warn(
            f"nDimensions in {path} is the size of the Java library's projection, so all rows are "
            f"read. {advice} and --partition."
        )
        options.update(n_dimensions=None, partition=None)
    elif options["partition"] and options["n_dimensions"]:
        warn(
            f"nDimensions in {path} is the number of rows that the Java library read. If its "
            "partition was a short last one, the file cannot tell where that began, and other rows "
            "are searched here. Pick those with --from, or cut the input."
        )


def _as_0_2_means(options: dict[str, Any], *, several: bool) -> None:
    """Files without `join` date from when the join was inner, and cells were named `-4 220`."""
    options["join"] = "inner" if several else None
    if options["series"] is None or axes_last(options["series"].split(","))[1]:
        for keyword in ("target", "columns", "exclude"):
            entries = [options[keyword]] if isinstance(options[keyword], str) else options[keyword]
            options[keyword] = entries and [",".join(map(as_cell, x.split(","))) for x in entries]


def _as_flag(value: Any) -> str | None:
    """A date or a span from Python, as the command takes it."""
    if isinstance(value, timedelta):
        return f"{value.total_seconds()}s"
    return None if value is None else str(value)


def _lasting(source: Any) -> str | None:
    if not is_path(source):
        return None
    return (
        os.path.abspath(source)
        if os.path.isfile(source) or os.path.isdir(source)
        else os.fspath(source)
    )
