"""Machine operations on single values, for kernels. `at` is an index or a tuple of them."""

from typing import Any

from wapyti.compiled.jit import Array, primitive

LOCAL = 64  # entries in a local array
PER_LINE = 16  # float32 or int32 in a cache line


@primitive
def load_word(text: Array, at: Any) -> int:
    """The 8 bytes at text[at], as an int64."""


@primitive
def store_word(text: Array, at: Any, word: int) -> None:
    """Write an int64 to the 8 bytes at text[at]."""


@primitive
def fetch_add(counter: Array, amount: int) -> int:
    """Add to the int64 counter[0] atomically, and return what it held."""


@primitive
def peek(words: Array, at: Any) -> int:
    """The int64 words[at], which other threads change."""


@primitive
def swap_if(words: Array, at: Any, old: int, new: int) -> bool:
    """Atomically, set the int64 words[at] to `new` if it is `old`. Returns whether it was."""


@primitive
def give_way() -> None:
    """Let other threads have this core, if any want it."""


@primitive
def nanoseconds() -> int:
    """The time on a clock that never goes back."""


@primitive
def prefetch(array: Array, at: Any) -> None:
    """Start loading array[at] into the cache. It is only a hint, and may lie past the end."""


@primitive
def prefetch_to_write(array: Array, at: Any) -> None:
    """`prefetch`, which also takes the line from other cores."""


@primitive
def count_bits(word: Any) -> int:
    """How many are set."""


@primitive
def lowest_bit(word: Any) -> int:
    """The position of the lowest bit set."""


@primitive
def float_bits(x: float) -> int:
    """A float64's bits."""


@primitive
def float_from_bits(word: int) -> float:
    """The inverse of `float_bits`."""


@primitive
def fused_multiply_add(a: float, b: float, c: float) -> float:
    """a * b + c, rounded once."""


@primitive
def print_fixed(out: Array, at: int, decimals: int, x: float) -> int:
    """C's %.*f into out[at:]. Returns the length."""


@primitive
def local_array(like: Array) -> Array:
    """LOCAL items of like's dtype, on the caller's stack."""


@primitive
def local_words() -> Array:
    """MOST_WORDS int64, on the caller's stack."""


@primitive
def flatten(array: Array) -> Array:
    """A 1-D view."""


@primitive
def address_of(array: Array) -> int:
    """Where its first item lies."""


@primitive
def words_at(address: int) -> Array:
    """The memory from there on, as int64."""


@primitive
def view_as(address: int, like: Array) -> Array:
    """The memory from there on, in like's dtype."""


@primitive
def call_entry(entry: int, block: int, results: int) -> int:
    """Call a kernel's entry, as `bridge` describes it, by addresses."""
