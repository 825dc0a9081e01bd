"""Generates seeded benchmark inputs, using only the standard library.

usage: make_inputs.py OUT_DIR [SCALE]

Scale 1 is about 200 MB for each large input, and 2,896 documents with 233,370 vehicles.
Changing the order of the random draws changes every file, and so every published measurement.
"""

import datetime as dt
import gzip
import json
import random
import shutil
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

_VOCABULARY = """
    please leave parcel at the front door back gate neighbour reception call before delivery gift
    wrap fragile urgent customer asked for invoice copy replacement item damaged box late refund
    partial approved by manager second attempt address checked weekend only morning afternoon ring
    bell twice café Müller señor warehouse pickup locker code size exchange colour blue red large
    small thanks
"""
WORDS = _VOCABULARY.split()
STATUSES = ["delivered"] * 6 + ["shipped", "shipped", "pending", "cancelled", "returned"]
COUNTRIES = ["US"] * 8 + ["DE", "DE", "FR", "FR", "ES", "IT", "MX", "FI", "MY", "TH", "TR", "UA"]
CHANNELS = ["web", "web", "web", "ios", "android", "store", "partner"]
DAYS = [(dt.date(2023, 1, 1) + dt.timedelta(day)).isoformat() for day in range(4000)]
TIMES_OF_DAY = [
    f"{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}" for second in range(86400)
]
HEADER = (
    "order_id,order_uuid,customer_id,order_date,created_at,status,country,channel,"
    "postcode,quantity,unit_price,total,is_gift,note\n"
)
MODELS = {
    "Toyota": "Camry Corolla RAV4 Tacoma",
    "Honda": "Civic Accord CR-V Pilot",
    "Ford": "F-150 Escape Explorer",
    "Subaru": "Outback Forester",
}
OPTIONS = "sunroof leather navigation tow_package heated_seats awd premium_audio roof_rack"
COMPACT_SEPARATORS = (",", ":")


def generate_uuid(rng: random.Random) -> str:
    digits = f"{rng.getrandbits(128):032x}"
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"


def generate_note(rng: random.Random) -> str:
    """Returns a CSV field: empty, unquoted, or quoted with a comma, a line break or a quote."""
    percentile = rng.random()
    if percentile < 0.25:
        return ""
    words = rng.choices(WORDS, k=3 + int(rng.random() * 12))
    if percentile < 0.37:
        words[1] += ","
    elif percentile < 0.39:
        words[1] += "\n"
    elif percentile < 0.40:
        words[1] = f'""{words[1]}""'
    text = " ".join(words)
    return f'"{text}"' if percentile < 0.40 else text


def generate_order_chunks(seed: int, first_id: int, row_count: int) -> Iterator[bytes]:
    rng = random.Random(seed)
    draw = rng.random
    lines = [HEADER]
    for i in range(row_count):
        day = DAYS[(i // 2000 + int(draw() * 3)) % 4000]
        quantity = 1 + int(draw() ** 3 * 20)
        cents = 99 + int(draw() ** 2 * 49900)
        total = quantity * cents
        text = generate_note(rng)
        customer = "" if draw() < 0.03 else 1 + int(draw() * 500000)
        postcode = "" if draw() < 0.02 else f"{501 + int(draw() * 33000) * 3:05}"
        lines.append(
            f"{first_id + i},{generate_uuid(rng)},{customer},{day},"
            f"{day}T{TIMES_OF_DAY[int(draw() * 86400)]},"
            f"{STATUSES[int(draw() * 11)]},{COUNTRIES[int(draw() * 20)]},"
            f"{CHANNELS[int(draw() * 7)]},"
            f"{postcode},{quantity},{cents // 100}.{cents % 100:02},"
            f"{total // 100}.{total % 100:02},{'true' if draw() < 0.1 else 'false'},{text}\n"
        )
        if len(lines) >= 20000:
            yield "".join(lines).encode()
            lines = []
    yield "".join(lines).encode()


def generate_event_lines(row_count: int) -> Iterator[str]:
    rng = random.Random(2)
    draw = rng.random
    event_types = ["page_view"] * 5 + ["click", "click", "add_to_cart", "checkout", "search"]
    systems = ["iOS", "Android", "Windows", "macOS", "Linux"]
    for i in range(row_count):
        items = ",".join(
            f'{{"sku":"SKU-{int(draw() * 20000):05}","qty":{1 + int(draw() * 4)},'
            f'"price":{1 + int(draw() * 300)}.{int(draw() * 100):02}}}'
            for _ in range(int(draw() * 4))
        )
        referrer = (
            "null"
            if draw() < 0.3
            else f'"https://example.com/{rng.choice(WORDS)}/{int(draw() * 5000)}"'
        )
        yield (
            f'{{"event_id":"{generate_uuid(rng)}","seq":{i},'
            f'"ts":"{DAYS[i // 20000 % 4000]}'
            f'T{TIMES_OF_DAY[int(draw() * 86400)]}.{int(draw() * 1000):03}Z",'
            f'"type":"{event_types[int(draw() * 10)]}","user":{{"id":{int(draw() * 500000)},'
            f'"country":"{COUNTRIES[int(draw() * 20)]}",'
            f'"postcode":"{501 + int(draw() * 33000) * 3:05}",'
            f'"os":"{systems[int(draw() * 5)]}"}},"referrer":{referrer},'
            f'"value":{int(draw() * 900)}.{int(draw() * 100):02},'
            f'"logged_in":{"true" if draw() < 0.6 else "false"},"items":[{items}]}}\n'
        )


def generate_vehicle(rng: random.Random, models: list[tuple[str, str]]) -> dict[str, object]:
    make, model = rng.choice(models)
    return {
        "vin": "".join(rng.choices("ABCDEFGHJKLMNPRSTUVWXYZ0123456789", k=17)),
        "year": rng.randint(2015, 2024),
        "make": make,
        "model": model,
        "trim": rng.choice(["Base", "Sport", "Limited", "Touring"]),
        "color": rng.choice(["white", "black", "silver", "blue", "red"]),
        "mileage": rng.randrange(120000),
        "price": rng.randrange(900000, 7000000) / 100,
        "certified": rng.random() < 0.3,
        "listed": DAYS[rng.randrange(400)],
        "options": rng.sample(OPTIONS.split(), rng.randrange(4)),
    }


def write_dealer_documents(directory: Path, document_count: int, vehicle_count: int) -> None:
    rng = random.Random(3)
    directory.mkdir(exist_ok=True)
    boundaries = [
        0,
        *sorted(rng.sample(range(1, vehicle_count), document_count - 1)),
        vehicle_count,
    ]
    models = [(make, name) for make, names in MODELS.items() for name in names.split()]
    for dealer_id in range(document_count):
        inventory = [
            generate_vehicle(rng, models)
            for _ in range(boundaries[dealer_id + 1] - boundaries[dealer_id])
        ]
        postcode = f"{rng.randrange(501, 99950):05}"
        dealer = {
            "dealer_id": dealer_id,
            "dealer": f"Dealer {dealer_id}",
            "postcode": postcode,
            "vehicles": inventory,
        }
        (directory / f"dealer_{dealer_id:04}.json").write_text(
            json.dumps(dealer, separators=COMPACT_SEPARATORS)
        )


def write_rates(path: Path) -> None:
    rng = random.Random(4)
    rates = {"USD": 1, "INR": 83.12}
    while len(rates) < 220:
        rate = round(10 ** rng.uniform(-1, 3), 4)
        rates["".join(rng.choices("ABCDEFGHIJKLMNOPQRSTUVWXYZ", k=3))] = rate
    response = {
        "base": "USD",
        "date": "2024-03-21",
        "time_last_updated": 1710979201,
        "rates": rates,
    }
    path.write_text(json.dumps(response, separators=COMPACT_SEPARATORS))


def write_zip(path: Path, member_count: int, rows_per_member: int) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for member_index in range(member_count):
            info = zipfile.ZipInfo(f"orders_{member_index}.csv", (2024, 3, 21, 0, 0, 0))
            info.compress_type = zipfile.ZIP_DEFLATED
            # An order is under 200 bytes, and a member over 2 GiB needs ZIP64 headers.
            with archive.open(info, "w", force_zip64=rows_per_member > 10_000_000) as member:
                member.writelines(
                    generate_order_chunks(
                        10 + member_index, 1 + member_index * rows_per_member, rows_per_member
                    )
                )


def write_inputs(output_directory: Path, scale: float) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    row_count = max(8, int(1_240_000 * scale))
    with (output_directory / "orders.csv").open("wb") as orders:
        orders.writelines(generate_order_chunks(1, 1, row_count))
    (output_directory / "tiny.csv").write_bytes(b"".join(generate_order_chunks(5, 1, 10)))
    write_rates(output_directory / "rates.json")
    with (output_directory / "events.ndjson").open("w", encoding="utf-8", newline="") as events:
        events.writelines(generate_event_lines(max(1, int(610_000 * scale))))
    document_count = max(2, round(2896 * scale))
    write_dealer_documents(
        output_directory / "cars", document_count, max(document_count + 1, round(233370 * scale))
    )
    with (
        (output_directory / "orders.csv").open("rb") as uncompressed,
        gzip.GzipFile(output_directory / "orders.csv.gz", "wb", 6, mtime=0) as compressed,
    ):
        shutil.copyfileobj(uncompressed, compressed, 1 << 20)
    write_zip(output_directory / "partner.zip", 8, row_count // 8)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    write_inputs(Path(sys.argv[1]), float(sys.argv[2]) if len(sys.argv) > 2 else 1.0)
