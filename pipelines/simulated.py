"""A seeded, simulated shop log, of any size.

Items lie on shelves, and come in styles, each with its brands and its prices. A shopper has two to four
shelves of interest and one favourite style. Popularity is long-tailed over shelves and within them. Three
things drift over the year: items are launched, shelves go in and out of season, and each shopper trades one
interest for another.
"""

from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shortlist.core.arrays import Floats, Ints
from shortlist.core.publishing import replacing

_PRODUCTS = {
    "Camping": ["tent", "sleeping bag", "camp stove", "lantern"],
    "Coffee": ["grinder", "kettle", "espresso cup", "dripper"],
    "Cycling": ["helmet", "pannier", "bike light", "saddle"],
    "Garden": ["planter", "trowel", "watering can", "bird feeder"],
    "Baking": ["cake tin", "rolling pin", "mixing bowl", "whisk"],
    "Audio": ["headphones", "speaker", "turntable", "microphone"],
    "Stationery": ["notebook", "fountain pen", "planner", "desk lamp"],
    "Fitness": ["yoga mat", "kettlebell", "skipping rope", "foam roller"],
    "Pets": ["dog lead", "cat tree", "pet bed", "food bowl"],
}
_STYLES = ["Classic", "Compact", "Deluxe", "Eco"]
_STYLE_PRICES = [1.0, 0.7, 1.8, 1.2]
_BRANDS = [
    first + last
    for first in ("Alder", "Birch", "Cedar", "Elm", "Hazel", "Rowan")
    for last in ("field", "lite", "crest", "leaf")
]
_STORES = ["north", "south", "east", "west"]
_COLOURS = ["red", "navy", "olive", "black", "cream", "teal", "amber", "grey", "plum", "white", "rust"]
_SHELF_ITEMS = 60
_AT_OPENING = 0.7
_OPENING, _YEAR = 1_704_067_200, 365 * 86_400
_BLOCK_USERS = 100_000


@dataclass(frozen=True)
class Shop:
    """A simulated shop. The same arguments give the same log.

    Args:
        users: The number of shoppers.
        items: The number of items on sale during the year.
        events: The number of rows in the log; at least one for each shopper.
        seed: The seed of every random choice.
        linked: The share of shoppers whose other interests follow from their first one during the first
            half of their events, and are independent afterwards. It gives the `ood` split a shift to test.
        new_share: The item file adds this many items for each of those, which are new and have no events.

    Example:
        >>> events, items = Shop(users=100, items=60, events=1_500).write(Path("shop"))  # doctest: +SKIP
    """

    users: int = 4_000
    items: int = 2_160
    events: int = 60_000
    seed: int = 0
    linked: float = 0.0
    new_share: float = 0.05

    def __post_init__(self) -> None:
        if not (0 < self.users <= self.events and self.items > 0):
            raise ValueError(f"Expected at least one user, one item and one event a user; received {self}.")

    @property
    def _shelves(self) -> int:
        return max(1, self.items // _SHELF_ITEMS)

    def write(self, folder: Path) -> tuple[Path, Path]:
        """Writes `events.parquet` and `items.parquet` into `folder`, and returns their paths."""
        events, items = folder / "events.parquet", folder / "items.parquet"
        schema = pa.schema({"user_id": pa.string(), "item_id": pa.string(), "timestamp": pa.int64()})
        with replacing(events) as partial, pq.ParquetWriter(partial, schema) as writer:
            for first in range(0, self.users, _BLOCK_USERS):
                block = self._events(first, min(first + _BLOCK_USERS, self.users))
                writer.write_table(pa.table(block, schema=schema))
        with replacing(items) as partial:
            pq.write_table(self._catalogue(), partial)
        return events, items

    def _catalogue(self) -> pa.Table:
        products = [(category, name) for category, names in _PRODUCTS.items() for name in names]
        items = np.arange(self.items + int(self.new_share * self.items))
        place, shelf = np.divmod(items, self._shelves)
        product, style, colour = shelf % len(products), place % len(_STYLES), (place + shelf) % len(_COLOURS)
        numbers = 100 * (shelf // len(products) + 1) + place
        titles = [
            f"{_STYLES[style[item]]} {_COLOURS[colour[item]]} {products[product[item]][1]} {numbers[item]}"
            for item in items
        ]
        rng = np.random.default_rng([self.seed, len(items)])
        # A brand makes one style, and each shelf has two brands of each.
        brand = style + len(_STYLES) * (
            (shelf + rng.integers(2, size=len(items))) % (len(_BRANDS) // len(_STYLES))
        )
        price = (8 + product * 7 % 60) * np.take(_STYLE_PRICES, style) * rng.lognormal(0, 0.25, len(items))
        stocked = rng.random((len(items), len(_STORES))) < 0.6
        return pa.table(
            {
                "item_id": _ids("sku-", items),
                "title": titles,
                "category": [products[each][0] for each in product],
                "brand": np.take(_BRANDS, brand),
                "price": (np.ceil(price) - 0.01).round(2),
                "stores": ["|".join(compress(_STORES, row)) or None for row in stocked.tolist()],
            }
        )

    def _events(self, first: int, end: int) -> dict[str, pa.Array | Ints]:
        rng = np.random.default_rng([self.seed, first])
        users = end - first
        events = self.events * end // self.users - self.events * first // self.users
        activity = rng.lognormal(0, 0.7, users)
        user = np.repeat(np.arange(users), 1 + rng.multinomial(events - users, activity / activity.sum()))
        when = rng.random(events)
        when = when[np.lexsort((when, user))]

        # Column 4 is the interest that replaces a shopper's first one, from a day of their own onward.
        interests = self._popular_shelves(rng.random((users, 5)))
        # `slot` is the column that each event follows. 40% of events stay with the previous event's.
        slot = (rng.random(events) * rng.integers(2, 5, users)[user]).astype(np.int64)
        stays = (rng.random(events) < 0.4) & (np.diff(user, prepend=-1) == 0)
        slot = slot[np.maximum.accumulate(np.where(stays, 0, np.arange(events)))]
        slot[(slot == 0) & (when > rng.random(users)[user])] = 4
        shelf = interests[user, slot]
        if self.linked:
            early = np.arange(events) - np.searchsorted(user, user) < np.bincount(user)[user] // 2
            tied = early & (rng.random(users) < self.linked)[user] & (slot % 4 > 0)
            shelf = np.where(tied, (interests[user, 0] + slot * (self._shelves // 4)) % self._shelves, shelf)
        in_season = (
            self._popular_shelves(rng.random(events) ** 3) + (when * 6).astype(int) * 7
        ) % self._shelves
        shelf = np.where(rng.random(events) < 0.12, in_season, shelf)

        # An item's place on its shelf is its order of launch. Most events pick an old one, and 15% a new one.
        stocked = (self.items - shelf - 1) // self._shelves + 1
        on_sale = np.ceil(stocked * (_AT_OPENING + (1 - _AT_OPENING) * when)).astype(np.int64)
        classic = (on_sale * rng.random(events) ** 2.5).astype(np.int64)
        place = np.where(rng.random(events) < 0.15, on_sale - rng.geometric(0.3, events), classic)
        in_style = place - place % len(_STYLES) + rng.integers(len(_STYLES), size=users)[user]
        place = np.where((rng.random(events) < 0.7) & (in_style < on_sale), in_style, place).clip(0)
        return {
            "user_id": _ids("shopper-", first + user),
            "item_id": _ids("sku-", place * self._shelves + shelf),
            "timestamp": _OPENING + (when * _YEAR).astype(np.int64),
        }

    def _popular_shelves(self, uniform: Floats) -> Ints:
        return (self._shelves * uniform**1.7).astype(np.int64)


def _ids(prefix: str, numbers: Ints) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")
