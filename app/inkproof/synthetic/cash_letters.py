"""Writer of image cash letters (X9.100-187) with synthetic cheques, for examples, tests and benchmarks."""

import io
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import BinaryIO

from PIL import Image

from inkproof.synthetic.sample_documents import DOTS_PER_INCH, render_cheque, render_signature_card
from inkproof.synthetic.specimens import DEMO_WRITERS, render_forged_png, render_genuine_png

EXAMPLE_ACCOUNT = "0000420017"

_ROUTING_NUMBER = "000000000"  # its check digit is valid, and no bank has it
_DATE, _TIME = "20270301", "0900"
_BINARIZATION_THRESHOLD = 185


@dataclass(frozen=True)
class Cheque:
    on_us: str  # ACCOUNT/SERIAL
    cents: int
    front_image: bytes | None
    rear_image: bytes | None = None
    auxiliary_on_us: str = ""


def write_cash_letter(
    file: BinaryIO, cheques: Iterable[Cheque], encoding: str = "cp037", bundle_size: int = 300
) -> None:
    """Write a file with one cash letter. `encoding` is `cp037` (EBCDIC) or `ascii`."""
    record_count = bundle_count = item_count = image_count = total_cents = 0

    def write_record(text: str, image: bytes = b"") -> None:
        nonlocal record_count
        record_count += 1
        content = text.ljust(80).encode(encoding) + image
        file.write(len(content).to_bytes(4, "big") + content)

    route = _ROUTING_NUMBER * 2  # destination and origin
    write_record(f"0135T{route}{_DATE}{_TIME}N")
    write_record(f"1001{route}{_DATE}{_DATE}{_TIME}IGEXAMPLE")
    for bundle_count, bundle in enumerate(batched(cheques, bundle_size, strict=False), 1):
        write_record(f"2001{route}{_DATE}{_DATE}{bundle_count:<10}{bundle_count % 10_000:<4}")
        bundle_image_count = 0
        for item in bundle:
            item_count += 1
            micr = f"{item.auxiliary_on_us:>15} {_ROUTING_NUMBER}{item.on_us:>20}{item.cents:010}"
            write_record(f"25{micr}{item_count:015}G  U00")
            for side, image in enumerate((item.front_image, item.rear_image)):
                if image is not None:
                    bundle_image_count += 1
                    write_record(f"501{_ROUTING_NUMBER}{_DATE}0000{len(image):07}{side}000")
                    prefix = f"52{_ROUTING_NUMBER}{_DATE}  {item_count:015}{'':48}0{'':16}"
                    write_record(f"{prefix}{0:04}{0:05}{len(image):07}", image)
        bundle_cents = sum(item.cents for item in bundle)
        write_record(f"70{len(bundle):04}{bundle_cents:012}{'':12}{bundle_image_count:05}")
        image_count, total_cents = image_count + bundle_image_count, total_cents + bundle_cents
    write_record(f"90{bundle_count:06}{item_count:08}{total_cents:014}{image_count:09}")
    write_record(f"99{1:06}{record_count + 1:08}{item_count:08}{total_cents:016}")


def create_cheque(account: str, signatures: Sequence[bytes], cents: int, seed: int) -> Cheque:
    """Return a cheque with the serial number `1001 + seed`, a signed front and a blank rear."""
    front = render_cheque(signatures, seed, f"{cents / 100:,.2f}").image
    rear = Image.new("L", front.size, 255)
    return Cheque(f"{account}/{1001 + seed:06}", cents, _encode_bitonal_tiff(front), _encode_bitonal_tiff(rear))


def write_example(directory: Path) -> None:
    """Write `day.x937`, the signature cards under `signers/`, and the rules of EXAMPLE_ACCOUNT in `account.json`."""
    writers = {"example-1": DEMO_WRITERS[0], "example-2": DEMO_WRITERS[1]}
    for user_id, writer in writers.items():
        card_path = directory / "signers" / user_id / "card.png"
        card_path.parent.mkdir(parents=True, exist_ok=True)
        card_path.write_bytes(render_signature_card([render_genuine_png(writer, index) for index in range(6)]).to_png())
    rules = [{"up_to": "1000.00", "signatures": 1}, {"signatures": 2}]
    (directory / "account.json").write_text(json.dumps({"signers": list(writers), "rules": rules}) + "\n")

    first, second = writers.values()
    valid_cheque = create_cheque(EXAMPLE_ACCOUNT, [render_genuine_png(first, 6)], 12_550, seed=0)
    cheques = [
        valid_cheque,
        create_cheque(EXAMPLE_ACCOUNT, [render_genuine_png(first, 7), render_genuine_png(second, 6)], 480_000, seed=1),
        create_cheque(EXAMPLE_ACCOUNT, [render_genuine_png(second, 7)], 900_000, seed=2),
        create_cheque(EXAMPLE_ACCOUNT, [render_forged_png(first, 0)], 64_000, seed=3),
        Cheque(f"{EXAMPLE_ACCOUNT}/001005", 8_000, front_image=None),
        create_cheque("00004*0017", [render_genuine_png(first, 8)], 21_000, seed=5),
        create_cheque("0000990001", [render_genuine_png(second, 8)], 5_000, seed=6),
        valid_cheque,
    ]
    with (directory / "day.x937").open("wb") as file:
        write_cash_letter(file, cheques)


def _encode_bitonal_tiff(image: Image.Image) -> bytes:
    """Encode `image` as banks exchange it: one bit per pixel, with Group 4 compression."""
    bitonal = image.convert("L").point(lambda level: 255 * (level >= _BINARIZATION_THRESHOLD), "1")
    buffer = io.BytesIO()
    bitonal.save(buffer, "TIFF", compression="group4", dpi=(DOTS_PER_INCH, DOTS_PER_INCH))
    return buffer.getvalue()
