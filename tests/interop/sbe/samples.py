"""Random values for the messages of harbour.xml, and what a reader of each version should see."""

import math
import random
import struct
from typing import NamedTuple


class Constant(NamedTuple):
    """Read, and never written."""

    value: object


class Since(NamedTuple):
    version: int
    value: object


class Null(NamedTuple):
    """A composite that is read as null when these members are written."""

    written: dict


class Added(NamedTuple):
    """A name that version 2 has added to an enum or a set."""

    name: str
    unknown: str


class Single(float):
    """A float of 32 bits."""


def single(value):
    return Single(struct.unpack("f", struct.pack("f", value))[0])


WORDS = ["", "plain", 'say "\\"', "\x1b[2J\n\t", "naïve", "港\u009b", "🚢", "a\0b", "x" * 300]


class Samples:
    def __init__(self, seed):
        self.chance = random.Random(seed)

    def pick(self, *values):
        return self.chance.choice(values)

    def integer(self, name, nullable=False):
        bits = int(name[1:])
        low, high = (
            (0, 2**bits - 1) if name[0] == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
        )
        if nullable:
            low, high = (low, high - 1) if name[0] == "u" else (low + 1, high)
        return self.pick(low, high, 0, self.chance.randint(low, high), *[None] * nullable)

    def real(self, nan):
        return self.pick(0.1, -0.0, 3.0, math.inf, -math.inf, nan, self.chance.uniform(-1e30, 1e30))

    def some(self, make):
        return [make() for _ in range(self.pick(0, 1, 3))]

    def subset(self, *names):
        return [name for name in names if self.pick(True, False)]

    def integers(self, nullable):
        names = [f"{sign}{bits}" for sign in "iu" for bits in (8, 16, 32, 64)]
        return {name: self.integer(name, nullable) for name in names}

    def depths(self):
        return [self.integer("i16") for _ in range(3)]

    def price(self):
        known = {"mantissa": self.pick(-(2**63), 0, 1234500000), "exponent": Constant(-9)}
        return self.pick(known, Null({"mantissa": None}))

    def decimal(self):
        return {"mantissa": self.pick(-5, 0, 2**31 - 1), "exponent": self.integer("i8")}

    def way(self):
        return self.pick("Moored", "Inbound", "Outbound", None, Added("Passing", "unknown('P')"))

    def cargo(self):
        return self.pick("Grain", "Timber", None, Added("Wine", "unknown(40000)"))

    def needs(self):
        return self.subset("pilot", "tug", Added("crane", "unknown(7)"))

    def place(self):
        return self.pick("", "Malmö", "Ålesund!")

    def blob(self):
        return self.chance.randbytes(self.pick(0, 1, 300))

    def numbers(self):
        return {
            **self.integers(nullable=False),
            "f32": single(self.real(math.nan)),
            "f64": self.real(math.nan),
            "letter": self.pick("a", '"', "0"),
            "depths": self.depths(),
            "weights": [self.real(math.nan), 5e-324],
        }

    def options(self):
        return {
            **self.integers(nullable=True),
            "f32": self.pick(None, single(self.real(1.5))),
            "f64": self.real(None),
            "letter": self.pick(None, "0", "z"),
            "crew": self.pick(None, 1, 255),
            "tide": self.pick(None, -(2**31), 0),
            "wind": self.pick(None, single(self.real(math.nan))),
            "price": self.price(),
            "rebate": self.pick(self.decimal(), Null({"mantissa": None, "exponent": 3})),
        }

    def call(self):
        return {
            "ship": self.pick("", "EMMA", "SIXSIX"),
            "port": Constant("NLRTM"),
            "sector": Constant("W"),
            "datum": Constant(-300),
            "ratio": Constant(0.25),
            "usual": Constant("Timber"),
            "home": self.place(),
            "way": self.way(),
            "cargo": self.cargo(),
            "trend": self.pick("Falling", "Rising", None),
            "needs": self.needs(),
            "flags": self.subset("low", "middle", "high"),
            "charge": {
                "currency": "EUR",
                "amount": self.decimal(),
                "way": self.way(),
                "payer": self.pick("Owner", "Agent"),
                "terms": self.subset("prepaid", "taxed"),
                "due": {"day": self.integer("u16"), "trend": Constant(-1)},
            },
            "berth": Since(1, self.integer("u32")),
            "draught": Since(1, self.integer("u16")),
            "master": self.pick(*WORDS),
            "agent": self.place(),
            "owner": self.pick(*WORDS),
            "signal": self.pick("", "PD4321"),
            "seal": Since(1, self.blob()),
            "remark": Since(2, self.pick(*WORDS)),
        }

    def manifest(self):
        def lot():
            return {"cargo": self.cargo(), "price": self.price(), "mark": self.pick(*WORDS)}

        def hold():
            return {
                "number": self.integer("u8"),
                "wants": Since(1, self.needs()),
                "levels": Since(2, self.depths()),
                "lots": self.some(lot),
                "plan": self.blob(),
            }

        return {
            "voyage": self.integer("u32"),
            "fee": Since(1, self.price()),
            "onward": Since(2, "DEHAM"),
            "holds": self.some(hold),
            "stops": Since(1, self.some(lambda: {"place": self.place()})),
            "tolls": Since(2, self.some(lambda: {"toll": self.decimal()})),
        }

    def messages(self, version, rounds):
        makers = {
            "Numbers": self.numbers,
            "Options": self.options,
            "Call": self.call,
            "Manifest": self.manifest,
            "Heartbeat": dict,
        }
        if version == 2:
            makers["Notice"] = lambda: {"level": self.integer("u8")}
        return [(name, make()) for _ in range(rounds) for name, make in makers.items()]


def is_later(value, version):
    return isinstance(value, Since) and value.version > version


def items_of(values, version):
    return [value for value in values if version == 2 or not isinstance(value, Added)]


def written(value, version):
    """The words that have Writer.java write the value with that version's encoders."""
    match value:
        case Since(_, inner) | Null(inner):
            return written(inner, version)
        case Added(name, _):
            return written(name if version == 2 else None, version)
        case None:
            return "null"
        case str():
            return f"text {value.encode().hex()}"
        case bytes():
            return f"bytes {value.hex()}"
        case list():
            items = [written(item, version) for item in items_of(value, version)]
            return " ".join(["list", str(len(items)), *items])
        case dict():
            members = [
                f"{name} {written(member, version)}"
                for name, member in value.items()
                if not isinstance(member, Constant) and not is_later(member, version)
            ]
            return " ".join(["struct", str(len(members)), *members])
    return "number " + repr(value).replace("inf", "Infinity").replace("nan", "NaN")


def seen(value, writer, reader):
    """What a schema of version `reader` should make of what version `writer` wrote."""
    match value:
        case Constant(inner):
            return inner
        case Since(version, inner):
            return seen(inner, writer, reader) if version <= writer else None
        case Null(_):
            return None
        case Added(name, unknown):
            return None if writer < 2 else unknown if reader < 2 else name
        case list():
            return [seen(item, writer, reader) for item in items_of(value, writer)]
        case dict():
            return {
                name: seen(member, writer, reader)
                for name, member in value.items()
                if not is_later(member, reader)
            }
    return value
