"""The limits past which an input is refused, so that no small file can exhaust the machine."""

LINE_BYTES = 32 << 20
"""The longest allowed row of text, or JSON record."""
JSON_VALUES = 5_000_000
"""In one record. Each becomes a Python object, which takes far more than its text."""
COLUMNS = 5_000
ID_BYTES = 4_096
USER_EVENTS = 5_000_000

EXPANSION = 200
"""How many times its own size a file may unpack to. Real logs unpack to 3 to 50 times theirs."""
FREE_EXPANSION_BYTES = 100 << 20
"""Up to this unpacked size, any expansion is allowed."""

WORKBOOK_MEMORY_BYTES = 4 << 30
WORKBOOK_SECONDS = 90


def unpacked_bytes(file_bytes: int) -> int:
    """The most that a file of this size may unpack to."""
    return max(FREE_EXPANSION_BYTES, EXPANSION * file_bytes)
