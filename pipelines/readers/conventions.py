"""What only the whole log can show: how its files write dates and ids, and whether they agree."""

from collections import Counter
from collections.abc import Sequence

from shortlist.core.errors import UserError
from shortlist.pipelines.options import LogOptions

from .log_files import LogFile
from .rows import ID_ROLES, Conventions, Tally
from .times import EARLY, YEAR, ambiguous_date

_NULL_SHARE = 0.05


def conventions_of(files: Sequence[LogFile], tallies: Sequence[Tally]) -> list[Conventions]:
    """Each file's conventions, as far as the rows behind `tallies` show them.

    A file whose own dates do not show whether the day comes first follows the other files.
    """
    orders = {tally.date_order.settled for tally in tallies} - {None}
    float_ids = {role: _files_with_float_ids(role, files, tallies) for role in ID_ROLES}
    return [
        Conventions(
            day_first=orders != {False} if tally.date_order.settled is None else tally.date_order.settled,
            float_ids=frozenset(role for role in ID_ROLES if number in float_ids[role]),
        )
        for number, tally in enumerate(tallies)
    ]


def _files_with_float_ids(role: str, files: Sequence[LogFile], tallies: Sequence[Tally]) -> set[int]:
    """The numbers of the files that write every id as `7.0`, in a log where that means 7."""
    forms = [tally.id_forms.get(role, Counter()) for tally in tallies]
    pointed = {number for number, counts in enumerate(forms) if counts.get("with")}
    if not pointed or any(forms[number].get("without") for number in pointed):
        return set()
    # One id such as `7.0` is too little evidence that its file stores ids as floats. It takes two such ids,
    # or a log whose sampled ids are all whole numbers.
    ids: list[list[str]] = [file.ids[role].to_pylist() if role in file.ids else [] for file in files]
    are_numbers = all(text.isdecimal() for some in ids for text in some)
    return pointed if are_numbers or len({text for number in pointed for text in ids[number]}) > 1 else set()


def changes_reading(guess: Conventions, settled: Conventions, tally: Tally) -> bool:
    """Whether a file that was read by `guess` must be read again."""
    has_other_dates = guess.day_first != settled.day_first and tally.date_order.ambiguous is not None
    return has_other_dates or guess.float_ids != settled.float_ids


def check_log(files: Sequence[LogFile], tallies: Sequence[Tally], options: LogOptions) -> None:
    """Refuses a log that is ambiguous, with a sentence for each problem."""
    noted: dict[str, str] = {}
    for tally in (*(file.first_rows for file in files), *tallies):
        noted = tally.problems | noted
    problems = [*noted.values(), *_null_problems(tallies)]
    if "time" not in noted and "time" in files[0].table.positions:
        problems += _time_problems([file.table.path for file in files], tallies, options)
    if problems:
        raise UserError(" ".join(problems))


def _null_problems(tallies: Sequence[Tally]) -> list[str]:
    kept = sum(tally.rows["kept"] for tally in tallies)
    like_null = sum((tally.like_null for tally in tallies), Counter[str]())
    common = [
        (*name.partition(" ")[::2], rows)
        for name, rows in like_null.most_common()
        if rows > _NULL_SHARE * kept
    ]
    if not common:
        return []
    (role, text, rows), listed = common[0], ",".join(dict.fromkeys(text for _, text, _ in common))
    return [
        f"The {role} '{text}' has {rows / kept:.0%} of the rows, so may stand for none; "
        f"pass --null-values '{listed}' if it does, or --null-values '' if it is an id."
    ]


def _time_problems(paths: Sequence[str], tallies: Sequence[Tally], options: LogOptions) -> list[str]:
    problems = _date_order_problems(paths, tallies)[:1]
    if len(units := sorted({unit for tally in tallies for unit in tally.units})) > 1:
        problems.append(
            f"The log's times look like a mix of units ({', '.join(units)}); "
            "write them all in one unit, or name it with --time-unit if they already are."
        )
    ranges = {path: tally.time_range for path, tally in zip(paths, tallies, strict=True) if tally.time_range}
    early = [path for path, (_, last) in ranges.items() if last < EARLY]
    if early and not options.time_unit and any(first > 20 * YEAR for first, _ in ranges.values()):
        problems.append(
            f"The times of {early[0]} are small numbers, unlike the other files'; export it again."
        )
    return problems


def _date_order_problems(paths: Sequence[str], tallies: Sequence[Tally]) -> list[str]:
    orders, problems = {tally.date_order.settled for tally in tallies} - {None}, []
    for path, tally in zip(paths, tallies, strict=True):
        order = tally.date_order
        if order.day_first and order.month_first:
            problems.append(
                f"{path} has dates with the day first ({order.day_first}) and with the month first "
                f"({order.month_first}); write them all in one form."
            )
        elif order.year_may_be_first:
            problems.append(
                f"The dates of {path}, such as {order.day_first}, may start with the day or with the year; "
                "pass --time-format day-first, or the whole form, such as --time-format '%y/%m/%d %H:%M'."
            )
        elif order.ambiguous and order.settled is None and len(orders) != 1:
            problems.append(str(ambiguous_date(order.ambiguous, path)))
    return problems
