"""Generates seeded inputs with the value formats that common programs export."""

import csv
import io
import json
import random
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from itertools import accumulate
from typing import Any

from benches.make_inputs import generate_uuid

_SYLLABLES = [c + v for c in ["", *"bdfhklmnprstw", "ch", "st"] for v in [*"aeiou", "er", "in"]]


class _Faker(random.Random):
    """Generates fake values. Word frequencies follow Zipf's law, as in a natural language."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        lengths = (1 + min(3, rank.bit_length() // 4) for rank in range(20_000))
        self._words = ["".join(self.choices(_SYLLABLES, k=length)) for length in lengths]
        self._weights = list(accumulate(1 / rank for rank in range(1, len(self._words) + 1)))

    def generate_words(self, count: int, separator: str = " ") -> str:
        return separator.join(self.choices(self._words, cum_weights=self._weights, k=count))

    def generate_timestamp(self, row_index: int) -> datetime:
        return datetime(2024, 1, 1) + timedelta(seconds=row_index * 9 + self.randrange(86_400))

    def generate_amount(self, maximum: int) -> float:
        return round(self.random() ** 2 * maximum, 2)


def _format_csv(rows: Iterable[dict[str, object]], **dialect: Any) -> Iterator[str]:
    line = io.StringIO()
    writer = csv.writer(line, **dialect)
    for index, row in enumerate(rows):
        writer.writerows([row, row.values()] if index == 0 else [row.values()])
        yield line.getvalue()
        line.seek(0)
        line.truncate()


def _generate_american_csv(row_count: int) -> Iterator[str]:
    faker = _Faker(50)
    return _format_csv(
        {
            "vendor": faker.randint(1, 2),
            "picked_up": f"{(start := faker.generate_timestamp(i)):%m/%d/%Y %I:%M:%S %p}",
            "dropped_off": format(
                start + timedelta(seconds=faker.randrange(3000)), "%m/%d/%Y %I:%M:%S %p"
            ),
            "billed_on": f"{start.month}/{start.day}/{start.year}",
            "passengers": faker.choice([1, 1, 1, 2, 5, ""]),
            "miles": faker.generate_amount(30),
            "longitude": f"{-74 + faker.random() / 4:.15f}",
            "latitude": f"{40.6 + faker.random() / 4:.15f}",
            "is_shared": faker.choice("NNNNY"),
            "fare": (fare := faker.generate_amount(90)),
            "tip": f"{faker.generate_amount(12):g}",
            "total": f"${fare * 1.2:,.2f}",
        }
        for i in range(row_count)
    )


def _generate_european_csv(row_count: int) -> Iterator[str]:
    faker = _Faker(51)
    swap_separators = str.maketrans(",.", ".,")
    return _format_csv(
        (
            {
                "Beleg": 4_000_000 + i,
                "Datum": f"{(timestamp := faker.generate_timestamp(i)):%d.%m.%Y}",
                "Uhrzeit": f"{timestamp:%H:%M:%S}",
                "Konto": f"{faker.randrange(3000):08}",
                "Menge": f"{faker.random() * 40:.1f}".translate(swap_separators),
                "Preis": f"{faker.generate_amount(900):.2f}".translate(swap_separators),
                "Betrag": f"{faker.generate_amount(50_000) - 500:,.2f}".translate(swap_separators),
                "Währung": faker.choice(["EUR", "EUR", "CHF"]),
                "Text": faker.generate_words(faker.randint(1, 5)).replace("u", "ü").title(),
            }
            for i in range(row_count)
        ),
        delimiter=";",
    )


def _generate_float_csv(row_count: int) -> Iterator[str]:
    """Formats doubles as pandas does: with up to 17 digits, and an exponent for small values."""
    faker = _Faker(52)
    return _format_csv(
        (
            {
                "": i,
                **{f"feature_{n}": faker.gauss() for n in range(4)},
                **{f"reading_{n}": faker.uniform(10, 500) for n in range(4)},
                "p_value": faker.random() ** 9,
                "loss": f"{faker.expovariate(1):.6e}",
            }
            for i in range(row_count)
        ),
        lineterminator="\n",
    )


def _generate_missing_value_csv(row_count: int) -> Iterator[str]:
    """Formats survey data as R does, with `NA` for a missing value."""
    faker = _Faker(53)

    def replace_randomly_with_na(value: object) -> object:
        return "NA" if faker.random() < 0.05 else value

    return _format_csv(
        (
            {
                "respondent": i,
                "asked_on": replace_randomly_with_na(f"{faker.generate_timestamp(i):%Y-%m-%d}"),
                **{f"score_{n}": replace_randomly_with_na(faker.randint(1, 10)) for n in range(8)},
                **{
                    f"weight_{n}": replace_randomly_with_na(faker.generate_amount(200))
                    for n in range(4)
                },
                "agrees": replace_randomly_with_na(faker.choice(["TRUE", "FALSE"])),
                "region": replace_randomly_with_na(faker.generate_words(1)),
            }
            for i in range(row_count)
        ),
        lineterminator="\n",
    )


def _generate_quoted_csv(row_count: int) -> Iterator[str]:
    faker = _Faker(54)
    return _format_csv(
        (
            {
                "Id": f"003{faker.getrandbits(60):015X}",
                "Name": (name := faker.generate_words(2)).title(),
                "Email": f"{name.replace(' ', '.')}@{faker.generate_words(1)}.example",
                "Phone": f"({faker.randint(200, 999)}) 555-{faker.randrange(10_000):04}",
                "Street": (
                    f"{faker.randint(1, 9999)} {faker.generate_words(2).title()}, "
                    f"Apt {faker.randint(1, 40)}"
                ),
                "Employees": faker.randint(1, 5000),
                "Revenue": faker.generate_amount(10**7),
                "Created": f"{faker.generate_timestamp(i):%Y-%m-%dT%H:%M:%S}.000+0000",
                "Is Active": faker.choice(["Yes", "No"]),
                "Description": faker.generate_words(faker.randrange(20)),
            }
            for i in range(row_count)
        ),
        quoting=csv.QUOTE_ALL,
    )


def _generate_prose_csv(row_count: int) -> Iterator[str]:
    faker = _Faker(55)

    def generate_paragraph() -> str:
        clause = faker.generate_words(faker.randint(5, 60)).capitalize()
        return f'{clause}, "{faker.generate_words(2)}" {faker.generate_words(9)}.'

    return _format_csv(
        {
            "id": i,
            "title": faker.generate_words(6),
            "body": "\n".join(generate_paragraph() for _ in range(i % 19)),
        }
        for i in range(row_count)
    )


def _generate_log_lines(row_count: int) -> Iterator[str]:
    faker = _Faker(56)
    agents = [
        f"Mozilla/5.0 ({faker.generate_words(3)}) {faker.generate_words(2, '/')}/{n}.0"
        for n in range(200)
    ]
    for i in range(row_count):
        line = {
            "time": f"{faker.generate_timestamp(i).isoformat()}.{faker.randrange(10**6):06}+00:00",
            "level": faker.choice(["INFO"] * 8 + ["WARN", "ERROR"]),
            "request_id": generate_uuid(faker),
            "ip": ".".join(str(faker.randrange(256)) for _ in range(4)),
            "path": f"/{faker.generate_words(2, '/')}/{faker.randrange(10**5)}",
            "status": faker.choice([200] * 9 + [404, 500]),
            "bytes": faker.randrange(10**6),
            "secs": faker.expovariate(20),
            "agent": faker.choice(agents),
            "message": f'{faker.generate_words(5)} "{faker.generate_words(1)}" é'
            if i % 4 == 0
            else faker.generate_words(6),
            "user": None if faker.random() < 0.4 else faker.randrange(10**6),
        }
        yield json.dumps(line) + "\n"


def _generate_issue(faker: _Faker, number: int) -> dict[str, object]:
    def generate_user() -> dict[str, object]:
        url = f"https://api.example.com/users/{(login := faker.generate_words(1))}"
        return {"login": login, "id": faker.randrange(10**7), "url": url, "is_admin": False}

    return {
        "id": 10**9 + number,
        "title": faker.generate_words(7),
        "state": faker.choice(["open", "closed"]),
        "created_at": f"{faker.generate_timestamp(number).isoformat()}Z",
        "user": generate_user(),
        "assignees": [generate_user() for _ in range(faker.randrange(3))],
        "labels": [
            {"name": faker.generate_words(1), "color": f"{faker.randrange(40):06x}"}
            for _ in range(2)
        ],
        "place": {"type": "Point", "coordinates": [round(faker.uniform(-90, 90), 5) for _ in "xy"]},
        "body": "\r\n".join(faker.generate_words(12) for _ in range(faker.randrange(4))),
    }


def _generate_api_lines(row_count: int) -> Iterator[str]:
    faker = _Faker(57)
    return (json.dumps(_generate_issue(faker, i)) + "\n" for i in range(row_count))


def _generate_indented_json(row_count: int) -> Iterator[str]:
    faker = _Faker(58)
    for i in range(row_count):
        yield ("[\n" if i == 0 else ",\n") + json.dumps(_generate_issue(faker, i), indent=2)
    yield "\n]\n"


# Maps each input to its line generator and its row count at scale 1.
EXPORTS: dict[str, tuple[Callable[[int], Iterator[str]], int]] = {
    "american.csv": (_generate_american_csv, 800_000),
    "european.csv": (_generate_european_csv, 1_200_000),
    "floats.csv": (_generate_float_csv, 500_000),
    "missing_values.csv": (_generate_missing_value_csv, 1_400_000),
    "all_quoted.csv": (_generate_quoted_csv, 450_000),
    "prose.csv": (_generate_prose_csv, 40_000),
    "logs.ndjson": (_generate_log_lines, 300_000),
    "api.ndjson": (_generate_api_lines, 160_000),
    "indented.json": (_generate_indented_json, 120_000),
}
