"""A component for the tests. componentize-py generates `wit_world` from shop.wit."""

import os
from pathlib import Path

import wit_world
from componentize_py_types import Err
from wit_world import Bill, Discount, Discount_None_, Discount_Percent, Extras, Item


class WitWorld(wit_world.WitWorld):
    calls = 0

    def check_out(self, items: list[Item], extras: Extras, discount: Discount | None) -> Bill:
        if not items:
            raise Err("the basket is empty")
        total = sum(item.unit_price * item.count for item in items)
        if isinstance(discount, Discount_Percent):
            total -= total * discount.value // 100
        sizes = [item.size for item in items if item.size is not None]
        return Bill(total, sizes, extras, discount or Discount_None_(), (len(items), total / len(items)))

    def reverse(self, data: bytes) -> bytes:
        print("reversing", flush=True)
        return data[::-1]

    def visits(self) -> int:
        WitWorld.calls += 1
        return WitWorld.calls

    def read_file(self, path: str) -> str:
        return Path(path).read_text()

    def write_file(self, path: str, text: str) -> None:
        Path(path).write_text(text)

    def variable(self, name: str) -> str | None:
        return os.environ.get(name)

    def spin(self) -> None:
        while True:
            pass

    def allocate(self, mebibytes: int) -> int:
        return len(bytearray(mebibytes << 20)) >> 20
