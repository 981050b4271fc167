"""Results as Markdown tables, and the targets that they are held against."""

import itertools
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

Row = dict[str, Any]

KEY = ("part", "size", "case", "side")
NOT_PEERS = ("ours", "records", "floor")  # how the names of such sides begin
USUAL = "datasets 0.23, usual recipe"
TIMES_THE_ORIGINAL = {"pairs": 80, "segments": 12, "bags": 12, "candidates": 8, "spans": 2.5}


class Comparison(NamedTuple):
    title: str
    ours: Row
    other: Row
    needed: float  # the least ratio that meets the target

    @property
    def ratio(self) -> float:
        return speedup(self.ours, self.other)

    @property
    def verdict(self) -> str:
        return "met" if self.ratio >= self.needed else "unknown" if self.other.get("stopped") else "missed"


def key_of(row: Row) -> tuple[str, ...]:
    return tuple(row[name] for name in KEY)


def median(row: Row) -> float:
    return statistics.median(row["values"])


def speedup(row: Row, other: Row) -> float:
    """How many times as fast as `other`."""
    return median(other) / median(row) if row["unit"] == "s" else median(row) / median(other)


def number(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"


def median_text(row: Row) -> str:
    return f"{'> ' * row.get('stopped', False)}{number(median(row))} {row['unit']}"


def ratio_text(ours: Row, other: Row) -> str:
    return f"{'> ' * other.get('stopped', False)}{number(speedup(ours, other))}x"


def cases(rows: Iterable[Row]) -> Iterator[tuple[tuple[str, ...], dict[str, Row]]]:
    """The sides of each part, size and case."""
    ordered = sorted(rows, key=lambda row: (key_of(row)[:3], not row["side"].startswith("ours"), row["side"]))
    for key, sides in itertools.groupby(ordered, lambda row: key_of(row)[:3]):
        yield key, {row["side"]: row for row in sides}


def targets(part: str, case: str, peers: list[str]) -> list[tuple[str, str, list[str], float]]:
    """Each target's title, our side, the sides whose fastest it is held against, and the ratio needed."""
    if part == "build":
        return [
            ("Build against the fastest peer", "ours", peers, 2),
            ("Build against a stock TFDS builder", "ours", [side for side in peers if "TFDS" in side], 5),
        ]
    if part == "load":
        original = ["original kind"] * (case in TIMES_THE_ORIGINAL)
        cached = [side for side in peers if "cache" in side]
        return [
            ("NumPy view against the fastest peer", "ours numpy", peers, 2.5 if case == "spans" else 3),
            (
                "NumPy view against the originals' kind",
                "ours numpy",
                original,
                TIMES_THE_ORIGINAL.get(case, 0),
            ),
            ("tf.data view against tuned tf.data", "ours tf.data", ["tuned"], 2),
            ("tf.data view against tuned tf.data with cache", "ours tf.data", cached, 1),
            ("NumPy view on a tenth against tuned tf.data", "ours numpy, a tenth", ["tuned"], 1),
            ("tf.data view on a tenth against tuned tf.data", "ours tf.data, a tenth", ["tuned"], 1),
            ("tfds.load, our records against the same stock ones", "records, ours", ["records, stock"], 1),
            ("tfds.load to batches, against stock records in rows", "ours tfds.load", ["tfds.load"], 1),
        ]
    return [
        ("1,000 rows within 1.5x the imports", "ours", ["ours, imports alone"], 1 / 1.5),
        ("First batch within 3x one read", "ours", ["tf.data, one read"], 1 / 3),
    ]


def comparisons(rows: Sequence[Row]) -> list[Comparison]:
    """At the real size or, for a part that did not run at it, at the sizes that it ran at."""
    real, found = {row["part"] for row in rows if row["size"] == "real"}, []
    for (part, size, case), sides in cases(rows):
        if size == "real" or part not in real or case == "1,000 rows":
            for title, ours, names, needed in targets(
                part, case, [s for s in sides if not s.startswith(NOT_PEERS)]
            ):
                if ours in sides and (others := [sides[name] for name in names if name in sides]):
                    fastest = min(others, key=lambda other: speedup(sides[ours], other))
                    found.append(Comparison(title, sides[ours], fastest, needed))
    titles = [each.title for each in found]
    return sorted(found, key=lambda each: titles.index(each.title))


def notes(row: Row) -> str:
    said = {
        "stopped": lambda stopped: "stopped at the limit, tokens not compared" * stopped,
        "digest": lambda digest: f"tokens {digest}",
        "imports": lambda names: f"imports {', '.join(names) or 'none of TFDS, Beam, TensorFlow, pandas'}",
        "subset": lambda count: f"the first {count:,} examples",
        "budget": lambda size: f"budget {size / 1e6:,.1f} MB",
        "grown": lambda size: f"resident memory grew by {size / 1e6:,.0f} MB",
    }
    return "; ".join(filter(None, (say(row[name]) for name, say in said.items() if name in row)))


def table(title: str, header: str, lines: Iterable[Sequence[Any]]) -> str:
    names = header.split(", ")
    body = [names, ["---"] * len(names), *lines]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(map(str, line))} |\n" for line in body)


def report(rows: Sequence[Row]) -> str:
    sections = []
    for (part, size), group in itertools.groupby(cases(rows), lambda item: item[0][:2]):
        lines = []
        for (_, _, case), sides in group:
            first = next(iter(sides.values()))
            for side, row in sides.items():
                spread = f"{number(min(row['values']))} to {number(max(row['values']))}"
                memory = f"{row['memory'] / 1e6:,.0f}" if row.get("memory") else ""
                ratio = "" if row is first else ratio_text(first, row)
                runs = len(row["values"])
                lines.append(
                    [case, side, median_text(row), spread * (runs > 1), runs, memory, ratio, notes(row)]
                )
        header = "Case, Side, Median, Spread, Runs, Peak MB, First side's lead, Notes"
        sections.append(table(f"{part.capitalize()}, {size}", header, lines))
    lines = [
        [
            title,
            ours["case"],
            ours["size"],
            other["side"],
            ratio_text(ours, other),
            f"{number(needed)}x",
            each.verdict,
        ]
        for each in comparisons(rows)
        for title, ours, other, needed in [each]
    ]
    for row in (row for row in rows if row["case"] == "unchanged rebuild"):
        verdict = "missed" if {"apache_beam", "tensorflow"} & set(row["imports"]) else "met"
        lines.append(["Neither Beam nor TensorFlow", row["case"], row["size"], "", notes(row), "", verdict])
    return "\n".join(
        [*sections, table("Targets", "Target, Case, Size, Against, Speed, Needed, Verdict", lines)]
    )
